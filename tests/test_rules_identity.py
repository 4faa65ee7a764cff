"""Which cycle a dish is in, and which embryo a frame shows."""

from datetime import UTC, datetime, timedelta

import pytest

from embryostream.schemas.changes import WellHolds
from embryostream.schemas.messages import Ranking, ScoreRow
from support.lab import Lab, change, frame, interval, only, record, rounds, scored_at_once

NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)


@pytest.fixture
def lab():
    return Lab()


def starting_at(dish, hours, cycle="X"):
    first = NOON + timedelta(hours=hours)
    return record(dish, cycle, inseminated_at=NOON, first_frame_at=first, interval_minutes=60)


def holds(dish, well, from_run, embryo_id):
    return change(dish, WellHolds(well=well, from_run=from_run, embryo_id=embryo_id), "person")


def test_a_dish_that_no_record_names_is_its_own_cycle(lab):
    lab.send(interval("A"), interval("B"), *rounds("A", [1, 2], [1]), *rounds("B", [1], [1]))
    assert {r.cycle_id: [e.rank for e in r.embryos] for r in lab.newest.rankings()} == {
        "A": [1, 2],
        "B": [1],
    }


def test_a_late_record_joins_two_dishes_in_one_ranking_and_embeds_nothing(lab):
    lab.send(interval("A"), interval("B"), *rounds("A", [1, 2], [1, 2]), *rounds("B", [1], [1, 2]))
    before = lab.row("A", 1, 2)
    lab.send(record("A", "X", age=41), record("B", "X", age=41))

    assert [entry.rank for entry in lab.ranking().embryos] == [1, 2, 3]
    assert {row.cycle_id for row in lab.newest.rows()} == {"X"}
    assert lab.row("A", 1, 2).viability != before.viability
    assert (before.record_fields, lab.row("A", 1, 2).record_fields) == ((), ("age",))
    assert len(lab.encoder.seen) == 6


def test_a_dish_moved_between_cycles_leaves_one_ranking_and_enters_the_other(lab):
    lab.send(
        *(starting_at(dish, 0) for dish in "AB"), *rounds("A", [1], [1]), *rounds("B", [1], [1])
    )
    lab.send(record("B", "Y", "person"))
    assert {r.cycle_id: [e.embryo_id for e in r.embryos] for r in lab.newest.rankings()} == {
        "X": ["A-1"],
        "Y": ["B-1"],
    }


def test_a_frame_announced_to_the_old_cycle_during_a_move_reaches_the_new_one(lab):
    lab.send(starting_at("A", 0), frame("A", 1, 1))
    lab.accept(frame("A", 1, 2))
    late_event = lab.events.pop()
    lab.send(record("A", "Y", "person"))
    lab.scorer.handle([late_event])
    assert [(row.cycle_id, row.run) for row in lab.newest.rows()] == [("Y", 1), ("Y", 2)]


def test_a_persons_correction_outranks_a_later_file_but_only_in_its_field(lab):
    inputs = [
        interval("A"),
        record("A", "X", "person", age=30),
        record("A", "X", age=44, method="ivf"),
        frame("A", 1, 1),
    ]
    lab.send(*inputs)
    meant = scored_at_once([inputs[0], record("A", "X", age=30, method="ivf"), inputs[-1]])
    assert lab.row("A", 1, 1).viability == meant.rows()[0].viability


def test_other_bytes_for_a_frame_are_a_correction_and_the_newest_wins_in_any_order(lab):
    first, second = frame("A", 1, 1), frame("A", 1, 1, "DARK")
    lab.send(interval("A"), second)
    lab.send(first)
    assert lab.row("A", 1, 1).status == "unusable"

    lab.send(frame("A", 1, 1))
    assert lab.row("A", 1, 1).status == "ok"
    assert len(lab.encoder.seen) == 2, "the first bytes came back, and were embedded already"


def test_the_plane_nearest_the_centre_is_scored(lab):
    lab.send(interval("A"), frame("A", 1, 1, "DARK", plane=30))
    assert lab.row("A", 1, 1).status == "unusable"
    lab.send(frame("A", 1, 1, plane=-15))
    assert lab.row("A", 1, 1).status == "ok"


@pytest.mark.parametrize("vacant", ["EMPTY", "NOT_FOUND"])
def test_a_well_that_fills_after_standing_empty_is_not_ranked_until_someone_says_who_it_is(
    lab, vacant
):
    lab.send(interval("A"), *rounds("A", [1], range(1, 8)), *rounds("A", [2], [1, 2, 6, 7]))
    lab.send(*rounds("A", [2], [3, 4, 5], vacant))
    row = lab.row("A", 2, 7)
    assert (row.status, row.rank, lab.standing("A-2").rank) == ("ok", None, None)
    assert "standing empty" in row.reason
    assert "standing empty" in lab.standing("A-2").reason
    assert row.frame_tokens == 2, "the earlier occupant's frames are no part of its score"

    lab.send(holds("A", 2, 6, "A-2"))
    assert lab.row("A", 2, 7).rank and lab.standing("A-2").rank
    assert lab.row("A", 2, 7).frame_tokens == 3


def test_one_empty_frame_does_not_cost_an_embryo_its_rank(lab):
    lab.send(interval("A"), *rounds("A", [1], [1, 2, 4]), frame("A", 1, 3, "EMPTY"))
    assert lab.standing("A-1").rank == 1


def test_a_second_dish_on_day_three_is_not_ranked_until_its_embryos_are_named(lab):
    lab.send(starting_at("A", 0), *rounds("A", [1, 2], range(1, 73)))
    lab.send(starting_at("B", 72), *rounds("B", [5, 6], range(1, 6)))
    assert all(entry.rank is None for entry in lab.ranking().embryos)
    assert "a day or more" in lab.standing("B-5").reason

    lab.send(holds("B", 5, 1, "A-2"), holds("B", 6, 1, "A-1"))
    ranking = lab.ranking()
    assert sorted((e.embryo_id, e.dish_id, e.well) for e in ranking.embryos if e.rank) == [
        ("A-1", "B", 6),
        ("A-2", "B", 5),
    ]
    assert [dish.state for dish in ranking.dishes] == ["finished", "live"]
    moved = lab.row("B", 5, 5)
    assert (moved.embryo_id, moved.frame_tokens) == ("A-2", 58)


def test_what_a_well_shows_after_its_embryo_moved_out_is_never_mixed_in(lab):
    lab.send(starting_at("A", 0), *rounds("A", [1], range(1, 9)), *rounds("A", [2], range(5, 9)))
    lab.send(holds("A", 2, 5, "A-1"))
    assert (lab.standing("A-1").well, lab.standing("A-1").rank) == (2, 1)
    assert lab.row("A", 1, 8).rank is None
    assert "moved" in lab.row("A", 1, 8).reason


def test_a_dish_named_for_a_later_day_does_not_start_at_an_assumed_hour_zero(lab):
    first, second = "D2024.01.15_S0001_I001", "D2024.01.18_S0002_I001"
    for dish in (first, second):
        lab.send(record(dish, "X"), interval(dish), frame(dish, 1, 1))
    assert lab.row(first, 1, 1).status == "ok"
    assert (lab.row(second, 1, 1).status, lab.row(second, 1, 1).hours) == ("unscored", None)


def test_a_change_that_is_retried_counts_once(lab):
    once = record("A", "X", age=30)
    lab.send(interval("A"), once, frame("A", 1, 1))
    assert only(ScoreRow, again := lab.send(once)) == only(Ranking, again) == []
