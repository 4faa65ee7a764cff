"""The design's promises, on random labs. Faults are test data."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from embryostream.schemas.changes import TimeConfirmed, WellHolds
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.messages import Frame, Ranking, ScoreRow
from embryostream.storage.newest import Newest
from embryostream.stream_processors.scorer import Scorer
from support.compare import assert_same_rankings, assert_same_rows
from support.lab import Lab, change, frame, interval, mark, only, record, scored_at_once

NOON = datetime(2024, 1, 15, 12, tzinfo=UTC)
MARKS = [{"fate": "freeze"}, {"fate": None}, {"biopsied": True}, {"pgt": "aneuploid"}]
seeds = st.integers(0, 2**32)


def random_inputs(rng):
    """Up to three dishes with gaps, bad frames, corrections, moves and late records."""
    inputs = []
    for dish in "ABC"[: rng.randint(1, 3)]:
        inputs.append(interval(dish, rng.choice([20, 45, 200])))
        for _ in range(rng.randint(0, 3)):
            start = NOON + timedelta(hours=rng.choice([0.5, 0.5, 0.7, 30, -1]))
            times = rng.choice([{}, {"inseminated_at": NOON, "first_frame_at": start}])
            author = rng.choice(["source", "source", "person"])
            inputs.append(record(dish, rng.choice("XXY"), author, age=rng.randint(25, 44), **times))
        wells, runs = range(1, rng.randint(2, 4)), range(1, rng.randint(2, 20))
        for well in wells:
            vacant = rng.choice([(), (), range(4, 9)])
            for run in runs:
                look = rng.choices(["GOOD", "EMPTY", "DARK", "STRANGE"], [20, 1, 1, 1])[0]
                if rng.random() < 0.92:
                    inputs.append(frame(dish, well, run, "EMPTY" if run in vacant else look))
                if rng.random() < 0.03:
                    inputs.append(frame(dish, well, run, variant="corrected"))
        for body in (
            WellHolds(well=1, from_run=rng.choice(runs), embryo_id=rng.choice(["A-1", "A-2"])),
            TimeConfirmed(inseminated_at=NOON),
        ):
            if rng.random() < 0.25:
                inputs.append(change(dish, body, "person"))
        for marks in rng.sample(MARKS, rng.randint(0, 3)):
            inputs.append(mark(f"{dish}-{rng.choice(wells)}", rng.uniform(0, 12), **marks))
    return inputs


def in_random_batches(inputs, rng):
    inputs = inputs + rng.sample(inputs, len(inputs) // 5)
    if rng.random() < 0.7:
        rng.shuffle(inputs)
    while inputs:
        size = rng.choice([1, 1, 3, 12])
        yield inputs[:size]
        inputs = inputs[size:]


def score_half_and_accept_the_rest(lab, inputs, rng):
    batches = list(in_random_batches(inputs, rng))
    for batch in batches[: len(batches) // 2]:
        lab.send(*batch)
    for batch in batches[len(batches) // 2 :]:
        lab.accept(*batch)


def assert_equals_score(lab, inputs):
    expected = scored_at_once(inputs)
    assert_same_rows(lab.newest.rows(), expected.rows())
    assert_same_rankings(lab.newest.rankings(), expected.rankings())
    stored = [Newest.of_archive(lab.archive, cycle_id) for cycle_id in lab.archive.cycles()]
    assert_same_rows([row for cycle in stored for row in cycle.rows()], expected.rows())


@given(seeds)
@settings(max_examples=40)
def test_any_order_with_duplicates_and_restarts_gives_what_score_gives(seed):
    rng = random.Random(seed)
    inputs, lab = random_inputs(rng), Lab(cached_frames=rng.choice([1, 100_000]))
    for batch in in_random_batches(inputs, rng):
        lab.accept(*batch)
        rng.shuffle(lab.events)
        if rng.random() < 0.6:
            lab.score()
        if rng.random() < 0.15:
            lab.restart()
    lab.score()

    assert_equals_score(lab, inputs)
    images = {each.image for each in inputs if isinstance(each, Frame)}
    assert Counter(lab.encoder.seen) == dict.fromkeys(images, 1), "each frame is embedded once"


@given(seeds)
@settings(max_examples=30)
def test_a_crash_at_any_write_loses_nothing(seed):
    rng = random.Random(seed)
    inputs, lab = random_inputs(rng), Lab()
    for batch in in_random_batches(inputs, rng):
        lab.fail_after = rng.randint(0, 10)
        try:
            lab.send(*batch)
        except UnavailableError:
            # Unacknowledged, the batch comes again: to a new process, or to the same one.
            if rng.random() < 0.5:
                lab.restart()
            lab.send(*batch)
    assert_equals_score(lab, inputs)


@given(seeds)
@settings(max_examples=15)
def test_results_are_recovered_from_the_archive_when_the_broker_loses_its_events(seed):
    rng = random.Random(seed)
    inputs, lab = random_inputs(rng), Lab()
    score_half_and_accept_the_rest(lab, inputs, rng)
    lab.events.clear()
    lab.restart()
    lab.catch_up()
    assert_equals_score(lab, inputs)

    published = len(lab.published)
    lab.restart()
    lab.catch_up()
    assert len(lab.published) == published, "a quiet archive has nothing beyond its checkpoints"


@given(seeds)
@settings(max_examples=20)
def test_a_paused_scorer_that_wakes_does_no_harm(seed):
    rng = random.Random(seed)
    inputs, lab = random_inputs(rng), Lab()
    score_half_and_accept_the_rest(lab, inputs, rng)
    paused, in_its_buffer = lab.scorer, rng.sample(lab.events, len(lab.events) // 2)
    lab.scorer = Scorer(lab.bundle, lab.outbox, lab.settings)
    lab.score()
    for event in in_its_buffer:
        paused.handle([event])
    assert_equals_score(lab, inputs)

    lab.restart()
    inputs.append(frame("A", 1, 40))
    lab.send(inputs[-1])
    assert_equals_score(lab, inputs)


@given(seeds)
@settings(max_examples=40)
def test_no_row_depends_on_a_later_frame(seed):
    rng = random.Random(seed)
    inputs = random_inputs(rng)
    whole = scored_at_once(inputs).rows()
    cut = rng.choice([row.hours for row in whole] or [0])
    early = {(row.dish_id, row.well, row.run): row for row in whole if row.hours <= cut}
    so_far = [i for i in inputs if not isinstance(i, Frame) or i.id[:3] in early]

    rows = scored_at_once(so_far).rows()
    # A dish's newest run may still lack a well, and until then its rows show the ranks held.
    newest_run = {row.dish_id: row.run for row in rows}
    for row in rows:
        if row.run == newest_run[row.dish_id] and not row.revision[-1]:
            early[row.dish_id, row.well, row.run] = early[
                row.dish_id, row.well, row.run
            ].model_copy(update={"rank": row.rank})
    assert_same_rows(rows, early.values())


@given(seeds)
@example(87)  # A well refills while its last embryo still holds a score.
@settings(max_examples=20)
def test_only_an_ok_row_has_a_number_and_every_row_names_its_model(seed):
    rng = random.Random(seed)
    lab = Lab()
    for batch in in_random_batches(random_inputs(rng), rng):
        lab.send(*batch)
    for row in only(ScoreRow, lab.published):
        assert (row.model, row.basis) == (lab.bundle.fingerprint, "simulation")
        if row.status == "ok":
            assert 0 <= row.low <= row.viability <= row.high <= 1
        else:
            assert row.reason
            assert (row.viability, row.low, row.high, row.rank) == (None,) * 4
    for ranking in only(Ranking, lab.published):
        ranked = [entry for entry in ranking.embryos if entry.rank]
        assert [entry.rank for entry in ranked] == list(range(1, len(ranked) + 1))
        assert [e.viability for e in ranked] == sorted((e.viability for e in ranked), reverse=True)


@given(seeds)
@settings(max_examples=20)
def test_history_is_kept_and_one_revision_never_has_two_contents(seed):
    rng = random.Random(seed)
    lab = Lab()
    for batch in in_random_batches(random_inputs(rng), rng):
        lab.send(*batch)
    stored = [results for cycle in lab.archive.cycles() for results in lab.archive.results(cycle)]
    assert {row for results in stored for row in results.rows} == set(only(ScoreRow, lab.published))

    versions = {}
    for row in only(ScoreRow, lab.published):
        first = versions.setdefault((row.dish_id, row.well, row.run, row.revision), row)
        assert (row.status, row.image) == (first.status, first.image)
        assert row.viability == pytest.approx(first.viability, abs=0.002)
