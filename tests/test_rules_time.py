"""Culture time, tokens, and when ranks may move."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from embryostream.inference.tokens import history_frames
from embryostream.schemas.changes import DishFinished, TimeConfirmed
from embryostream.schemas.messages import Ranking, ScoreRow
from support.lab import Lab, change, frame, interval, mark, only, record, rounds

NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.fixture
def lab():
    return Lab()


def ranks(ranking):
    return {entry.embryo_id: entry.rank for entry in ranking.embryos}


def test_tokens_are_the_earliest_frame_of_each_80_minutes():
    assert history_frames(np.arange(360) / 3).tolist() == list(range(0, 360, 4))
    assert history_frames(np.array([0.5, 1.2, 1.4, 1.5, 9.0])).tolist() == [0, 2, 4]


def test_a_frame_between_tokens_changes_only_its_own_score(lab):
    lab.send(interval("A", 20), *rounds("A", [1], [1, 3, 4, 5]))
    before = [row.viability for row in lab.newest.rows()]
    lab.send(frame("A", 1, 2))
    assert [row.viability for row in lab.newest.rows() if row.run != 2] == before


def test_frames_without_times_are_unscored_until_an_interval_is_given(lab):
    lab.send(frame("A", 1, 5))
    row = lab.row("A", 1, 5)
    assert (row.status, row.hours, lab.ranking().hours) == ("unscored", None, None)
    assert "carry no times" in row.reason

    lab.send(interval("A", 15))
    row = lab.row("A", 1, 5)
    assert (row.status, row.hours, row.hours_assumed) == ("ok", 1.0, True)


def test_a_record_with_both_times_and_an_interval_gives_hours_that_are_not_assumed(lab):
    times = {"inseminated_at": NOON, "first_frame_at": NOON + 2 * HOUR, "interval_minutes": 10}
    lab.send(interval("A", 60), record("A", "X", **times), frame("A", 1, 4))
    assert (lab.row("A", 1, 4).hours, lab.row("A", 1, 4).hours_assumed) == (2.5, False)


def test_an_instruments_own_times_win(lab):
    lab.send(
        interval("A"), frame("A", 1, 1, hours=17.3), frame("A", 1, 2, taken_at=NOON + 18 * HOUR)
    )
    assert (lab.row("A", 1, 1).hours, lab.row("A", 1, 1).hours_assumed) == (17.3, False)
    assert "insemination time is missing" in lab.row("A", 1, 2).reason

    lab.send(record("A", "X", inseminated_at=NOON))
    assert lab.row("A", 1, 2).hours == 18


@pytest.mark.parametrize(
    ("stated", "times", "cause"),
    [
        ({"first_frame_at": NOON - HOUR}, {}, "after the first frame"),
        ({}, {"taken_at": NOON + 5 * HOUR, "hours": 6.1}, "over 1 h from the instrument's"),
    ],
)
def test_a_doubtful_insemination_time_withholds_the_cycle_until_confirmed(
    lab, stated, times, cause
):
    lab.send(record("B", "X"), interval("B"), frame("B", 1, 3))
    lab.send(
        record("A", "X", inseminated_at=NOON, **stated), interval("A"), frame("A", 1, 3, **times)
    )
    for row in lab.newest.rows():
        assert (row.status, row.viability) == ("unscored", None)
        assert cause in row.reason
    assert all(entry.viability is None for entry in lab.ranking().embryos)

    lab.send(change("A", TimeConfirmed(inseminated_at=NOON), "person"))
    assert [row.status for row in lab.newest.rows()] == ["ok", "ok"]


def test_a_half_arrived_round_flips_no_rank(lab):
    wells = range(1, 7)
    lab.send(interval("A"), *rounds("A", wells, [1]))
    flips = 0
    for run in range(2, 12):
        held = ranks(lab.ranking())
        for well in wells[:-1]:
            published = lab.send(frame("A", well, run))
            assert [ranks(ranking) for ranking in only(Ranking, published)] == [held]
            assert all(row.rank == held[row.embryo_id] for row in only(ScoreRow, published))
        lab.send(frame("A", wells[-1], run))
        assert lab.ranking().hours == run - 1
        assert {f"A-{w}": lab.row("A", w, run).rank for w in wells} == ranks(lab.ranking())
        flips += ranks(lab.ranking()) != held
    assert flips > 5, "whole rounds must move these ranks, or the test shows nothing"


def test_a_round_that_lacks_a_well_counts_once_another_follows(lab):
    lab.send(interval("A"), *rounds("A", [1, 2], [1]), frame("A", 1, 2))
    assert lab.ranking().hours == 0
    lab.send(frame("A", 2, 3))
    assert lab.ranking().hours == 1


def test_siblings_are_compared_at_the_hour_all_dishes_reached_and_a_laggard_is_stale(lab):
    lab.send(*(record(dish, "X", interval_minutes=60) for dish in "AB"))
    lab.send(*rounds("A", [1], range(1, 6)), *rounds("B", [1], range(1, 4)))
    assert (lab.ranking().hours, lab.standing("A-1").hours) == (2, 2)
    assert lab.standing("A-1").viability == lab.row("A", 1, 3).viability

    lab.send(frame("A", 1, 6))
    assert (lab.ranking().hours, ranks(lab.ranking())) == (5, {"A-1": 1, "B-1": None})
    assert [dish.state for dish in lab.ranking().dishes] == ["live", "stale"]
    assert lab.standing("B-1").stale


def test_an_embryo_keeps_its_last_good_score_for_two_hours(lab):
    lab.send(interval("A"), frame("A", 1, 1), *rounds("A", [1], [2, 3], "BLURRED"))
    held = lab.standing("A-1")
    assert (held.rank, held.status, held.hours, held.stale) == (1, "unusable", 0, False)
    lab.send(frame("A", 1, 4, "BLURRED"))
    assert (lab.standing("A-1").rank, lab.standing("A-1").stale) == (None, True)


def test_an_unfamiliar_frame_gets_no_score_and_enters_no_other(lab):
    lab.send(interval("A", 120), *rounds("A", [1], [1, 3]))
    before = lab.row("A", 1, 3).viability
    lab.send(frame("A", 1, 2, "STRANGE"))
    assert (lab.row("A", 1, 2).status, lab.row("A", 1, 3).viability) == ("unfamiliar", before)


def test_a_dish_finishes_when_every_embryo_has_a_fate_and_each_keeps_its_score(lab):
    lab.send(interval("A"), *rounds("A", [1, 2], [1]), frame("A", 3, 1, "EMPTY"))
    lab.send(mark("A-1", 1, fate="discard"))
    assert not lab.ranking().finished
    assert ranks(lab.ranking()) == {"A-2": 1, "A-1": None, "A-3": None}

    lab.send(mark("A-2", 1, fate="freeze"))
    assert lab.ranking().finished
    assert lab.standing("A-2").viability == lab.row("A", 2, 1).viability


def test_a_dish_finishes_when_someone_says_so(lab):
    lab.send(interval("A"), frame("A", 1, 1), change("A", DishFinished()))
    assert lab.ranking().finished


def test_a_dish_finishes_at_168_hours_and_its_last_ranking_stands(lab):
    lab.send(interval("A"), *rounds("A", [1], [168]))
    assert not lab.ranking().finished
    lab.send(*rounds("A", [1], range(169, 175)))
    assert (lab.ranking().finished, lab.ranking().hours, lab.standing("A-1").rank) == (True, 168, 1)
    assert [lab.row("A", 1, run).status for run in (169, 170)] == ["ok", "unscored"]
