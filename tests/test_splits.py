"""Nobody is on both sides of a split, and no field may give the outcome away."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Record
from embryostream.training.examples import by_patient, joined, names_of
from embryostream.training.leaks import leaks
from embryostream.training.people import PEOPLE, IdKey, People
from embryostream.training.splits import eight_one_one, hold_out, k_fold, split_by, unrelated
from support.training_data import example

KEY = IdKey(b"a secret of the lab")


def patients(seed, cycles=200):
    """Some come again, some share a donor, and the dishes differ in size."""
    rng, examples = np.random.default_rng(seed), []
    for cycle in range(cycles):
        patient, donor = rng.integers(3 * cycles, size=2)
        record = Record(
            patient_key=f"{patient:032x}",
            egg_provider_key=f"{donor:032x}" if rng.random() < 0.2 else None,
        )
        day = {"transferred_on": date(2020, 1, 1) + timedelta(days=cycle)}
        for well in range(rng.integers(1, 7)):
            births = float(rng.random() < 0.3) if well < 2 else None
            examples.append(
                example(well, cycle, births, nonviable=well > 3, record=record, details=day)
            )
    return examples


def names(examples):
    return {name for each in examples for name in names_of(each)}


def rate(examples):
    return np.mean([each.label for each in examples if each.transferred])


@settings(max_examples=9)
@given(st.integers(0, 999), st.sampled_from(["random", "date", "2/5"]))
def test_no_person_is_on_both_sides_and_the_list_of_people_finds_the_test_again(seed, how):
    examples = patients(seed)
    fitted, test = hold_out(examples, how, seed)
    assert test
    assert names(fitted).isdisjoint(names(test))
    assert set(hold_out(examples[::-1], how, seed)[1]) == set(test)
    unseen = People.of(fitted, KEY).unseen(examples, KEY)
    assert set(unseen) == set(examples) - set(fitted)
    if how == "date":
        assert max(e.days for e in fitted) < min(e.days for e in test)
    else:
        assert set(unseen) == set(test)
    assert set(unrelated(fitted + list(set(unseen) - set(test)), test)) == set(fitted)


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_parts_are_8_to_1_to_1_with_the_same_rate_of_birth(seed):
    examples = patients(seed, 400)
    split = eight_one_one(examples, seed)
    assert [len(part) / len(examples) for part in split] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.015
    )
    assert [rate(part) for part in split] == pytest.approx([rate(examples)] * 3, abs=0.025)
    assert len(set(split.test) & set(eight_one_one(examples, seed + 1).test)) < len(split.test) / 2


def test_k_folds_test_every_embryo_once():
    examples = patients(0)
    tested = joined(split.test for split in k_fold(examples, 5, 0))
    assert (len(tested), set(tested)) == (len(examples), set(examples))


def test_a_patient_or_an_egg_provider_joins_cycles_and_a_split_says_when_none_is_named():
    people = [("a", "a"), ("a", "d"), ("b", "d"), ("c", None), (None, None)]
    examples = [
        example(1, n, record=Record(patient_key=p and p * 32, egg_provider_key=e and e * 32))
        for n, (p, e) in enumerate(people)
    ]
    assert [len(group) for group in by_patient(examples)] == [3, 1, 1]
    assert [split_by(some) for some in (examples[:4], examples, examples[4:])] == [
        "patient",
        "patient, but cycle only for 1 cycles",
        "cycle only",
    ]
    with pytest.raises(InputError, match="no date"):
        hold_out(examples, "date", 0)


def test_the_list_of_people_names_nobody_and_is_refused_under_another_key(tmp_path):
    examples = [example(1, "cycle-of-jane", record=Record(patient_key="a" * 32))]
    People.of(examples, KEY).write(tmp_path)
    assert not any(name in (tmp_path / PEOPLE).read_text() for _, name in names(examples))
    people = People.read(tmp_path)
    assert set(people.hashes).isdisjoint(People.of(examples, KEY).hashes)
    with pytest.raises(InputError, match="EMBRYOSTREAM_ID_KEY"):
        people.unseen(examples, IdKey(b"another"))


def test_a_table_is_known_again_when_its_rows_have_other_names_and_other_people_are_not():
    def table(seed, name):
        ages = np.random.default_rng(seed).uniform(25, 45, 200).round(1)
        return [example(1, f"{name}{n}", record=Record(age=age)) for n, age in enumerate(ages)]

    people = People.of(table(0, "old")[:180], KEY)
    assert len(people.unseen(table(1, "new"), KEY)) == 200
    with pytest.raises(InputError, match="under other names"):
        people.unseen(table(0, "new"), KEY)


def test_a_field_that_rules_a_birth_out_is_found_out_unless_it_is_age():
    def record(n):
        lost = n % 3 == 1 and n < 750
        extra = {"miscarried": float(lost)} | ({"week_of_loss": 8.0} if lost and n < 150 else {})
        return Record(age=46 if lost else 35, extra=extra)

    examples = [example(1, n, float(n % 3 == 0), record=record(n)) for n in range(1500)]
    assert leaks(examples).keys() == {"miscarried", "week_of_loss"}


def transfers(seed, count):
    rng, examples = np.random.default_rng(seed), []
    for cycle in range(count):
        age = round(rng.uniform(25, 46), 1)
        born = rng.random() < np.interp(age, [30, 38, 46], [0.45, 0.3, 0.03])
        extra = {"doctor": f"d{rng.integers(40)}", "pregnant": float(born or rng.random() < 0.15)}
        extra |= {"rare": 1.0} if rng.random() < 0.02 else {}
        extra |= {"weeks": rng.uniform(30, 41)} if born else {}
        extra |= {"twin": "yes"} if born and rng.random() < 0.06 else {}
        examples.append(example(1, cycle, float(born), record=Record(age=age, extra=extra)))
    return examples


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([60, 150, 1500]))
def test_results_of_pregnancy_are_found_out_and_a_strong_effect_of_age_is_not(seed, count):
    found = leaks(transfers(seed, count)).keys()
    assert found <= {"pregnant", "weeks", "twin"}
    assert found >= {60: {"weeks"}, 150: {"weeks", "pregnant"}}.get(count, {"pregnant", "twin"})
