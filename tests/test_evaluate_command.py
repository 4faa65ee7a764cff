"""`evaluate`, on exports, on records alone and on the live archive."""

import json
import re
import shutil
from datetime import timedelta

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from embryostream.cli.cards import card_in
from embryostream.cli.main import main
from embryostream.inference.bundle import Bundle
from embryostream.inference.encoder import embed
from embryostream.inference.manifest import STARTER
from embryostream.inference.timeline import Timeline
from embryostream.schemas.card import CARD, ModelCard
from embryostream.schemas.changes import DishFacts
from embryostream.schemas.messages import Alert
from embryostream.schemas.records import Outcome, Record
from embryostream.simulator.export import write_export
from embryostream.storage.store import ARCHIVE_FOLDER
from embryostream.stream_processors.overtaking import OvertakingRule
from embryostream.stream_processors.replay import rankings_by_round, replay
from embryostream.stream_processors.scores import Scores
from embryostream.training.evaluation.scoring import scored
from embryostream.training.evaluation.unseen import Unseen
from embryostream.training.examples import Example
from embryostream.training.fit import Recipe
from embryostream.training.train import train
from support import lab
from support.cases import clinic, report_of
from support.clinic import Encoders, write_clinic, write_table
from support.cluster import Processes, wait_until
from support.recordings import put
from support.training_data import example


def run(*args):
    return main(list(map(str, args)))


def evaluated(bundle, *args, out):
    assert run("evaluate", bundle, *args, "--out", out) == 0
    return json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def register(tmp_path_factory):
    """A records model fitted on 2019, and a table that also has 2020. AMH tells the chance."""
    folder = tmp_path_factory.mktemp("register")
    rows = [
        {"patient_id": n, "age": age, "amh": 10 * chance, "births": int(born), "year": 2019 + n % 2}
        for n, (age, chance, born) in enumerate(zip(*clinic(800), strict=True))
    ]
    write_table(table := folder / "register.csv", rows)
    tables = "--records", table, "--outcomes", table
    fitting = "--inputs", "e", "--until", 2019, "--split", "none", "--out", folder / "model"
    assert run("train", *tables, *fitting) == 0
    return folder / "model", tables


def test_a_records_model_is_judged_without_images_and_gets_its_card(register, tmp_path, capsys):
    model, tables = register
    report = evaluated(model, *tables, "--from", 2020, out=tmp_path)
    assert report["auc"] > 0.7
    assert report["calibration_error"] < report["transferred"]["calibration"]["by_chance_at_most"]
    assert report["selection"] == "The model was trained on none of these patients."
    assert capsys.readouterr().out.startswith("It beats age alone.")
    card = ModelCard.model_validate_json((model / CARD).read_bytes())
    assert (card.model, card.gain) == (Bundle.load(str(model)).fingerprint, True)
    assert card.figures["auc"] == round(report["auc"], 4)
    assert card.verdict[0].split(".")[0] in (tmp_path / "report.html").read_text()


def test_patients_that_the_model_was_trained_on_are_refused(register, tmp_path, capsys):
    model, tables = register
    report = evaluated(model, *tables, out=tmp_path)
    assert "Only held-out test patients" in report["selection"]
    flow = [(step["what"], step["embryos"]) for step in report["flow"]]
    assert [count for _, count in flow] == [800, 400, 400, 400]
    assert "trained on" in flow[1][0]
    assert run("evaluate", model, *tables, "--until", 2019, "--out", tmp_path) == 2
    assert "every transfer is of a patient that" in capsys.readouterr().err

    copy = shutil.copytree(model, tmp_path / "copy", ignore=lambda *_: ["people.json"])
    assert run("evaluate", copy, *tables, "--out", tmp_path) == 2
    assert "lacks people.json" in capsys.readouterr().err


def test_training_cycles_that_named_no_patient_are_admitted(register):
    model, tables = register
    manifest = Bundle.load(str(model)).manifest
    partly = {"trained_on": {"split_by": "patient, but cycle only for 9 cycles"}}
    named = [example(1, 1, record=Record(patient_key="a" * 32))]
    assert not Unseen(model, manifest, tables[1]).cautions(named)
    unseen = Unseen(model, manifest.model_copy(update=partly), tables[1])
    assert "came twice" in unseen.cautions(named)[0]
    assert "trained on none" not in unseen.selection(named, named)


def test_a_card_that_cannot_be_written_is_left_beside_the_report(register, tmp_path, capsys):
    model, tables = register
    copy = shutil.copytree(model, tmp_path / "copy", ignore=lambda *_: [CARD])
    (copy / CARD).mkdir()  # Unlike a read-only folder, this stops root as well.
    evaluated(copy, *tables, "--from", 2020, out=tmp_path / "out")
    assert "The model card is not updated" in capsys.readouterr().err
    assert ModelCard.model_validate_json((tmp_path / "out" / CARD).read_bytes()).gain
    assert run("evaluate", model, *tables, "--out", tmp_path / "out" / CARD) == 2
    assert "Give another --out" in capsys.readouterr().err


def test_a_recordings_length_gives_no_skill_at_day_3_and_no_gain():
    def cohort(seed, count):
        rng = np.random.default_rng(seed)
        for name in range(count):
            born, age = rng.random() < 0.4, rng.integers(26, 44)
            hours = np.arange(12.0, 121 if born else 73, 12)
            yield Example(
                embryo_id=f"{name}-1",
                cycle_id=str(name),
                record=Record(age=age),
                vectors=rng.normal(hours[:, None] / 48, size=(len(hours), 192)).astype(np.float16),
                hours=hours,
                features=np.zeros((len(hours), 0), np.float32),
                outcome=Outcome(embryo_id=f"{name}-1", fate="transfer", births_per_embryo=born),
                label=float(born),
            )

    recipe = Recipe(epochs=4, width=32)
    bundle = train(list(cohort(0, 240)), recipe, "0" * 64, lambda *_: None, test=list(cohort(2, 9)))
    report = report_of(scored(bundle, list(cohort(1, 300))))
    (day_3,) = (row.transferred for row in report.by_hour if row.hour == 72)
    assert day_3.embryos == 300
    assert day_3.auc.low < 0.5 < day_3.auc.high
    # The last score knows its hour, and so the outcome. That must not pass for a gain.
    assert report.auc > 0.9
    assert (report.comparisons["age"].finding, report.gain) == ("day of transfer", False)


def test_a_candidate_is_compared_with_what_the_live_archive_published(tmp_path, monkeypatch):
    live, rows = lab.Lab(lab.small_bundle(0), alert_top="any"), []
    monkeypatch.setenv("EMBRYOSTREAM_ALERT_TOP", "any")
    for cycle in range(3):
        dish, wells = f"D2020.01.15_S{cycle:05}_I100", (1, 2, 3)
        live.accept(lab.record(dish, f"C{cycle}", age=30 + cycle))
        # Live, a biopsied embryo keeps the score from before, and so must it here.
        live.accept(lab.mark(f"{dish}-1", hours=70, biopsied=True))
        for step in range(1, 10):
            live.send(*(lab.frame(dish, well, step, hours=12.0 * step) for well in wells))
        rows += [
            {"embryo_id": f"{dish}-{n}", "fate": "transfer", "transfer_id": n, "births": n % 2}
            for n in wells
        ]
    for key, data in live.store.objects.items():
        put(tmp_path / ARCHIVE_FOLDER / key, data)
    write_table(tmp_path / "outcomes.csv", rows)
    encoder = lab.TextEncoder()
    monkeypatch.setattr("embryostream.cli.evaluate.encoder_of", lambda *_: encoder)

    def judged(bundle):
        monkeypatch.setattr(Bundle, "load", lambda name: bundle)
        source = "--data-dir", tmp_path, "--outcomes", tmp_path / "outcomes.csv"
        return evaluated(tmp_path / "model", *source, "--embeddings", tmp_path / "e", out=tmp_path)

    candidate, itself = judged(lab.small_bundle(1)), judged(lab.small_bundle(0))
    shown = {row.embryo_id: row.viability for row in live.newest.rows() if row.status == "ok"}
    expected = roc_auc_score([r["births"] for r in rows], [shown[r["embryo_id"]] for r in rows])
    comparison = candidate["comparisons"]["published"]
    assert comparison["rival"]["value"] == pytest.approx(expected) == itself["auc"]
    assert comparison["difference"]["value"] == pytest.approx(candidate["auc"] - expected)
    assert candidate["published_by"] == [live.bundle.fingerprint]
    assert "published" not in itself["comparisons"]
    assert not encoder.seen

    assert itself["alerts"]["per_cycle"]["value"] == pytest.approx(len(raised(live)) / 3)
    assert raised(live)


def raised(live):
    alerts = lab.only(Alert, live.published)
    return [
        (a.raised_hours, a.finding) for a in alerts if a.kind == "ranking" and not a.resolved_at
    ]


def test_a_replay_raises_the_alerts_that_were_raised_live():
    live, rng, frames = lab.Lab(lab.ScriptedBundle()), np.random.default_rng(0), []
    for hour in range(40, 90):
        if hour % 5 == 0:
            looks = rng.uniform(0.1, 0.6, 3)
        frames += [lab.frame("X", n, hour, f"{looks[n - 1]:.2f}", hours=hour) for n in (1, 2, 3)]
        live.send(*frames[-3:])
    table = embed(lab.TextEncoder(), frames)
    timeline = Timeline("X", [DishFacts.of("X", [])], table, np.zeros(len(table), int))
    scores = Scores(timeline, live.bundle, live.metrics)
    again = replay(scores, rankings_by_round(scores), OvertakingRule())
    assert [(alert.raised_hours, alert.finding) for alert in again] == raised(live)
    assert len(again) >= 2


def test_the_starter_keeps_the_card_that_it_ships_with(tmp_path, monkeypatch):
    shipped = card_in(STARTER)
    monkeypatch.setattr("embryostream.cli.models.open_encoder", Encoders())
    monkeypatch.setattr(Bundle, "familiar", lambda self, vectors: np.ones(len(vectors), bool))
    report = evaluated("starter", *write_clinic(tmp_path, 2), "--replay", 0, out=tmp_path)
    assert (report["basis"], report["alerts"]) == ("simulation", None)
    assert "never checked against a real birth" in (tmp_path / "report.html").read_text()
    assert card_in(STARTER) == shipped
    assert shipped.gain and shipped.verdict[0].startswith("This is a simulation.")


def test_train_evaluate_and_serve_lead_from_an_export_to_a_live_score(tmp_path, capsys):
    export, model = tmp_path / "export", tmp_path / "model"
    day = timedelta(hours=24)
    write_export(export, cycles=5, seed=4, interval=day, until_hours=47, faults=0, processes=1)
    # Four embryos a cycle are enough, if every one is a transfer.
    names = [
        f"{dish.name}-{well}" for dish in sorted(export.glob("frames/*")) for well in range(1, 5)
    ]
    for frame in export.glob("frames/**/*_WELL*"):
        if int(re.search(r"_WELL(\d+)", frame.name)[1]) > 4:
            frame.unlink()
    rows = [
        {"embryo_id": name, "fate": "transfer", "transfer_id": n, "births": n % 2}
        for n, name in enumerate(names)
    ]
    write_table(export / "outcomes.csv", rows)
    records = "--records", export / "records.csv"
    data = export / "frames", *records, "--outcomes", export / "outcomes.csv"
    data += "--embeddings", tmp_path / "kept"

    assert run("train", *data, "--epochs", 1, "--width", 16, "--split", "1/5", "--out", model) == 0
    report = evaluated(model, *data, out=tmp_path / "report")
    assert report["verdict"][0]["answer"] == "This is a simulation."
    assert "held-out test patients" in report["selection"]
    assert not report["gain"]

    dish = min((export / "frames").iterdir())
    serve = "serve", "--watch", dish, *records, "--model", model, "--data-dir", tmp_path / "live"
    with Processes(tmp_path, {}) as processes:
        live = processes.start(*serve, "--format", "jsonl", "--unproven")
        live.wait_ready()

        def scores():
            whole_lines = live.out.read_text().split("\n")[:-1]
            return [row for row in map(json.loads, whole_lines) if row["status"] == "ok"]

        row = wait_until(scores, "a live score")[0]
    assert (row["model"], row["basis"]) == (report["model"], "simulation")
    assert 0 < row["viability"] < 1
