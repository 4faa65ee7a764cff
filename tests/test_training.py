import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from embryostream.cli.main import main
from embryostream.inference.bundle import Bundle
from embryostream.schemas.records import Outcome, Record
from embryostream.simulator.export import write_export
from embryostream.training.examples import Example, by_patient, label_of
from embryostream.training.fit import Recipe
from embryostream.training.inputs import record_fields
from embryostream.training.prefixes import PrefixSampler
from embryostream.training.train import train

HOURS = np.arange(6.0, 121, 24)
GOOD_CHANCE = 0.4


def cohort(seed, count):
    """Half arrest, which shows from 96 h. Only a third of the others are transferred."""
    rng, examples = np.random.default_rng(seed), []
    for index in range(count):
        arrests, transferred = rng.random() < 0.5, rng.random() < 1 / 3
        vectors = rng.normal(size=(len(HOURS), 192))
        vectors[HOURS > 96, :24] += 3 * arrests
        label = 0.0 if arrests else float(rng.random() < GOOD_CHANCE) if transferred else None
        record = Record(age=30 + index // 4 % 9)
        facts = label, transferred and not arrests, False, False
        examples.append(Example(str(index // 4), record, vectors.astype(np.float16), HOURS, *facts))
    return examples


def scores_at(bundle, examples, frame):
    fields = bundle.manifest.record_fields
    answers = bundle.predict([example.question(fields, np.array([frame])) for example in examples])
    return np.array([answer[0, 0] for answer in answers])


@pytest.mark.parametrize("loss", ["huber", "log"])
def test_scores_are_rates_of_birth_on_each_day_though_most_good_embryos_have_no_label(loss):
    bundle = train(cohort(0, 700), Recipe(loss=loss, epochs=8), lambda *_: None)
    unseen = cohort(1, 200)
    goes_on = np.array([example.vectors[-1, :24].mean() < 1.5 for example in unseen])
    day_5 = scores_at(bundle, unseen, 4)
    assert roc_auc_score(goes_on, day_5) > 0.95
    assert day_5[goes_on].mean() == pytest.approx(GOOD_CHANCE, abs=0.08)
    # The labelled embryos alone would give half of this.
    assert scores_at(bundle, unseen, 2).mean() == pytest.approx(GOOD_CHANCE / 2, abs=0.05)
    assert (bundle.manifest.basis, bundle.manifest.last_hour) == ("clinical", 102)


def test_only_transfers_and_nonviable_discards_have_labels():
    outcomes = [
        Outcome(embryo_id="a", fate="transfer", births_per_embryo=0.5),
        Outcome(embryo_id="b", fate="discard", nonviable=True),
        Outcome(embryo_id="c", fate="discard"),
        Outcome(embryo_id="d", fate="freeze"),
    ]
    assert [label_of(outcome, False) for outcome in outcomes] == [0.5, 0, None, None]
    assert [label_of(outcome, True) for outcome in outcomes] == [0.5, None, None, None]


def test_a_patient_or_an_egg_provider_joins_cycles_into_one_group():
    (example,) = cohort(0, 1)
    people = [("a", "a"), ("a", "d"), ("b", "d"), ("c", None)]
    examples = [
        replace(
            example,
            cycle_id=str(n),
            record=Record(patient_key=p * 32, egg_provider_key=e and e * 32),
        )
        for n, (p, e) in enumerate(people)
    ]
    assert [[e.cycle_id for e in group] for group in by_patient(examples)] == [
        ["0", "1", "2"],
        ["3"],
    ]


def test_how_often_an_hour_is_trained_on_does_not_tell_the_recordings_length():
    examples = cohort(0, 40)
    sampler = PrefixSampler(examples, record_fields(examples), np.random.default_rng(0))

    def questions_before_day_3(last_hour):
        hours = np.arange(0, last_hour, 1 / 3)
        example = replace(examples[0], hours=hours, vectors=np.zeros((len(hours), 192), np.float16))
        drawn = filter(None, (sampler.sample(example) for _ in range(400)))
        return sum((question.hours[question.asked] < 70).sum() for question in drawn)

    assert questions_before_day_3(72) == pytest.approx(questions_before_day_3(168), rel=0.1)


def test_the_command_fits_a_bundle_that_knows_it_is_simulated_and_scores(tmp_path, capsys):
    export, interval = tmp_path / "export", timedelta(hours=24)
    write_export(export, cycles=9, seed=4, interval=interval, until_hours=60, warmed_share=1)
    source = [str(export / "frames"), "--records", str(export / "records.csv")]

    def train_into(name, outcomes="outcomes.csv"):
        options = "--outcomes", export / outcomes, "--out", tmp_path / name, "--epochs", 1
        return main(["train", *source, *map(str, options), "--embeddings", str(tmp_path / "kept")])

    assert (train_into("one"), train_into("two")) == (0, 0)
    one, two = (Bundle.load(str(tmp_path / name)) for name in ("one", "two"))
    assert (one.manifest.basis, one.fingerprint) == ("simulation", two.fingerprint)

    capsys.readouterr()
    first_dish = str(min((export / "frames").iterdir()))
    assert (
        main(
            [
                "score",
                first_dish,
                *source[1:],
                "--model",
                str(tmp_path / "one"),
                "--format",
                "jsonl",
            ]
        )
        == 0
    )
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {(row["model"], row["status"]) for row in rows} >= {(one.fingerprint, "ok")}

    (export / "few.csv").write_text(
        "".join((export / "outcomes.csv").read_text().splitlines(True)[:4])
    )
    assert (train_into("three", "few.csv"), train_into("one")) == (2, 2)
    assert "Too few outcomes" in capsys.readouterr().err
