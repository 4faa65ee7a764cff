"""From what each frame shows to an embryo's stage, events and measurements."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embryostream.inference.morphology.growth import FEATURES, RELATIVE_SIZES, Growth
from embryostream.schemas.changes import Annotations
from embryostream.schemas.morphology import EVENTS, STAGES, Statement
from embryostream.storage.frame_table import frame_table
from support.compare import assert_same_rows
from support.lab import Lab, change, frame, interval, scored_at_once
from support.text_encoder import show

TIMES = dict(zip(EVENTS, (8, 23, 26, 37, 38, 50, 52, 54, 57, 70, 89, 99, 108, 113), strict=True))
EVERY_QUARTER = np.arange(0, 120, 0.25)


def last_event(hour, times=TIMES):
    return next((event for event in reversed(times) if times[event] <= hour), None)


def grown(hours=EVERY_QUARTER, times=TIMES, mistakes=(), stated=(), pronuclei=lambda hour: 2):
    table = frame_table(len(hours), 0)
    for sight, hour in zip(table["sight"], hours, strict=True):
        show(sight, dict(mistakes).get(hour, last_event(hour, times)), pronuclei(hour))
        sight["fragmentation"] = hour / 60
    return Growth(table, np.arange(len(hours)), np.asarray(hours, float), stated)


def at(growth, hour=np.inf):
    return growth.development(np.searchsorted(growth.hours, hour, "right") - 1)


def times_of(development):
    return {event: time.hours for event, time in development.events.items()}


def said(name, value, **more):
    return Statement(embryo_id="A-1", name=name, value=value, **more)


def test_a_clear_recording_gives_every_event_and_measurement():
    seen = at(grown())
    assert (seen.stage, times_of(seen)) == ("blastocyst", TIMES)
    assert {time.state for time in seen.events.values()} == {"confirmed"}
    assert seen.measurements == pytest.approx(
        {
            "pronuclei": 2,
            "cc2": 11,
            "s2": 1,
            "zona_width": 25,
            "zona_inner_diameter": 200,
            "zona_outer_diameter": 250,
            "zygote_area": np.pi * 90**2,
            "zygote_roundness": 1,
            "symmetry_2": 0,
            "symmetry_4": 0,
            "fragmentation_day2": 0.8,
            "fragmentation_day2_iqr": 0.2,
            "fragmentation_day3": 1.2,
            "fragmentation_day3_iqr": 0.2,
            "blastocyst_diameter": 200,
            "inner_mass_grade": 0,
            "trophectoderm_grade": 0,
        },
        rel=0.015,
    )


def test_an_event_is_provisional_at_first_and_a_few_wrong_frames_leave_none():
    growth = grown(mistakes={30: "t4", 30.25: "t4", 15: "tSB"})
    assert at(growth, 27).events["t2"].state == "provisional"
    assert at(growth, 34).events["t2"].state == "confirmed"
    assert (at(growth, 15).stage, at(growth, 34).stage) == ("1", "2")
    assert times_of(at(growth)) == TIMES


def test_what_was_not_seen_is_absent():
    day_4 = at(grown(EVERY_QUARTER[EVERY_QUARTER >= 92]))
    assert list(day_4.events) == ["tSB", "tB", "tEB"]
    assert not {"pronuclei", "cc2", "zygote_area", "symmetry_2"} & day_4.measurements.keys()

    outage = at(grown(EVERY_QUARTER[(EVERY_QUARTER < 35) | (EVERY_QUARTER > 40)]))
    assert set(EVENTS) - outage.events.keys() == {"t3", "t4"}
    unseen = at(grown(times={e: t for e, t in TIMES.items() if e not in ("tPNa", "tPNf")}))
    assert next(iter(unseen.events)) == "t2"
    assert (unseen.pronuclear_hours, unseen.measurements.get("pronuclei")) == (None, None)


def test_time_alone_moves_no_embryo_on():
    for event in (None, "tPNa", "t3", "tM"):
        growth = grown(np.arange(0, 168, 0.25), {event: 0} if event else {})
        assert len({growth.stage(frame) for frame in range(len(growth.hours))}) == 1


def test_one_pronucleus_hiding_another_for_hours_is_still_two():
    seen = at(grown(pronuclei=lambda hour: 2 if 15 <= hour < 19 else 1))
    assert (seen.measurements["pronuclei"], seen.pronuclear_hours) == (2, 15)


def test_an_abnormal_count_of_pronuclei_reaches_the_model_only_once_it_is_stated():
    def told(**how):
        return grown(**how).features([200])[0, FEATURES.index("pronuclei")]

    assert told() == 2
    assert np.isnan(told(pronuclei=lambda hour: 3))
    assert told(pronuclei=lambda hour: 3, stated=[said("pronuclei", 3)]) == 3


def test_a_stated_measurement_reaches_the_model_only_once_its_frames_are_past():
    names = "zona_width", "fragmentation_day2", "inner_mass_grade"
    plain, told = (
        grown(stated=[said(name, 0.5) for name in stated]).features(4 * np.array([59, 98, 119]))
        for stated in ((), names)
    )
    differs = ~np.isclose(plain, told, equal_nan=True)[:, list(map(FEATURES.index, names))]
    assert differs.tolist() == [[False, False, False], [False, True, False], [True, True, False]]


def test_an_embryo_that_looks_unfamiliar_has_no_development():
    lab = Lab()
    lab.send(interval("A"), *(frame("A", 1, run, "STRANGE") for run in range(1, 9)))
    assert lab.standing("A-1").development is None


def test_a_stated_event_wins_and_moves_the_stage():
    growth = grown(stated=[said("t3", 30), said("t5", 55, not_yet=True), said("pronuclei", 3)])
    seen = at(growth)
    assert (seen.events["t3"].hours, seen.events["t3"].state) == (30, "stated")
    assert [at(growth, hour).stage for hour in (29.75, 30, 55)] == ["2", "3", "4"]
    assert (seen.measurements["cc2"], seen.measurements["pronuclei"]) == (4, 3)
    assert "t3" not in at(growth, 29).events


@given(st.integers(0, 2**32))
@settings(max_examples=25)
def test_nothing_looks_ahead_and_what_is_confirmed_stays(seed):
    rng = np.random.default_rng(seed)
    hours = np.cumsum(rng.choice([0, 0.25, 0.5, 1, 5], 120))
    table, rows = frame_table(len(hours), 0), np.arange(len(hours))
    for sight, hour in zip(table["sight"], hours, strict=True):
        show(sight, last_event(hour + rng.normal(0, 6)))
    table["sight"]["stage"] += 0.3 * rng.dirichlet([0.3] * len(STAGES), len(hours))
    whole, cut = Growth(table, rows, hours), int(rng.integers(1, len(hours)))
    prefix = Growth(table, rows[:cut], hours[:cut])
    resumed = Growth(table, rows, hours, earlier=prefix)

    assert prefix.development(cut - 1) == whole.development(cut - 1)
    assert np.array_equal(prefix.features([cut - 1]), whole.features([cut - 1]), equal_nan=True)
    assert at(resumed) == at(whole)
    confirmed = {e: t for e, t in at(prefix).events.items() if t.state == "confirmed"}
    assert confirmed.items() <= at(whole).events.items()
    assert list(times_of(at(whole)).values()) == sorted(times_of(at(whole)).values())


def test_a_correction_outranks_a_sheet_rescores_and_can_be_withdrawn():
    def annotated(author, *statements):
        inputs.append(change("A", Annotations(statements=statements), author))
        lab.send(inputs[-1])
        assert_same_rows(lab.newest.rows(), scored_at_once(inputs).rows())
        return lab.standing("A-1").development.events["t2"].hours, lab.row("A", 1, 41).viability

    lab = Lab()
    inputs = [interval("A"), *(frame("A", 1, h + 1, last_event(h) or "tPB2") for h in range(8, 41))]
    lab.send(*inputs)
    assert [lab.row("A", 1, run).stage for run in (20, 30, 41)] == ["1", "2", "4"]
    as_seen = 26, lab.row("A", 1, 41).viability

    corrected = annotated("person", said("t2", 29))
    assert corrected[0] == 29 and corrected[1] != as_seen[1]
    # The sheet's t3 would come before the person's t2, so it gives way too.
    assert annotated("source", said("t2", 25), said("t3", 28)) == corrected
    assert annotated("person", said("t2", None))[0] == 25
    assert annotated("source") == as_seen


def test_sizes_reach_a_model_as_shares_of_the_embryos_own_zona():
    plain = grown()
    table = frame_table(len(EVERY_QUARTER), 0)
    for sight, hour in zip(table["sight"], EVERY_QUARTER, strict=True):
        show(sight, last_event(hour))
    # Another camera: more pixels, and an embryo that takes a quarter as much of them.
    table["sight"]["shape"] = 960, 1280
    table["sight"]["outlines"] /= 4
    other = Growth(table, np.arange(len(table)), EVERY_QUARTER)

    names = list(map(FEATURES.index, RELATIVE_SIZES))
    expected = [0.05 / 0.5, 0.4 / 0.5, np.pi * (0.18 / 0.5) ** 2, 0.4 / 0.5]
    for growth in (plain, other):
        assert growth.features([479])[0, names] == pytest.approx(expected, rel=0.005)


def test_a_size_is_never_set_against_a_zona_seen_by_another_kind_of_instrument():
    table = frame_table(len(EVERY_QUARTER), 0)
    for sight, hour in zip(table["sight"], EVERY_QUARTER, strict=True):
        show(sight, last_event(hour))
        sight["shape"] = 500 if hour < 105 else 800
    (features,) = Growth(table, np.arange(len(table)), EVERY_QUARTER).features([479])

    assert np.isnan(features[FEATURES.index("relative_blastocyst_diameter")])
