"""Switching and rolling back bundles, with and without a change of encoder."""

import json
import math
import time
from datetime import UTC, datetime

import pytest

from embryostream.cli.deployment import Deployment, check_model
from embryostream.cli.main import main
from embryostream.inference.bundle import Bundle
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.card import CARD, ModelCard
from embryostream.schemas.changes import DishFinished
from embryostream.schemas.errors import InputError, UnavailableError
from embryostream.schemas.messages import Alert, DeadLetter, Ranking, ScoreRow
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.storage.store import FolderStore
from embryostream.stream_processors.embedder import Embedder
from embryostream.stream_processors.scorer import Scorer
from support.compare import assert_same_rows
from support.lab import (
    Lab,
    TextEncoder,
    change,
    frame,
    interval,
    only,
    record,
    rounds,
    scored_at_once,
    small_bundle,
)


def altered(bundle, **changes):
    return Bundle(bundle.manifest.model_copy(update=changes), bundle.ensemble)


OLD, SAME_ENCODER = small_bundle(), small_bundle(1)
NEW = altered(small_bundle(2), morphology_sha256="1" * 64)
STRICT = altered(SAME_ENCODER, familiar_distance=0.1)
BUNDLES = {bundle.fingerprint: bundle for bundle in (OLD, SAME_ENCODER, NEW, STRICT)}


class SwitchingLab(Lab):
    def clock(self):
        return time.time()

    def restart(self, bundle=None):
        super().restart(bundle)
        self.encoders = getattr(self, "encoders", {})
        serving = self.encoder_of(self.bundle.fingerprint)
        self.embedder = Embedder(serving, self.outbox, self.encoder_of)
        self.scorer = Scorer(self.bundle, self.outbox, self.settings, BUNDLES.get)
        self.embedder.backlog.take_over()
        self.scorer.take_over()

    def encoder_of(self, fingerprint):
        embedding = BUNDLES[fingerprint].manifest.embedding
        encoder = self.encoders.setdefault(embedding, TextEncoder())
        encoder.embedding = embedding
        return encoder

    def switch(self, bundle):
        self.bundle = bundle
        self.embedder.switch(self.encoder_of(bundle.fingerprint))
        self.scorer.switch(bundle)

    def settle(self):
        while self.scorer.catch_up() or self.embedder.backlog.catch_up():
            self.score()
        self.score()


@pytest.fixture
def running():
    lab, inputs = SwitchingLab(OLD), [interval("A", 180), *rounds("A", (1, 2, 3), range(1, 25))]
    lab.send(*inputs)
    return lab, inputs


def assert_settled_on(bundle, lab, inputs):
    assert lab.ranking().model == bundle.fingerprint
    assert_same_rows(lab.newest.rows(), scored_at_once(inputs, bundle).rows())
    # The one alert is there from the start: the dish has no insemination time.
    assert {alert.id for alert in only(Alert, lab.published)} == {"dish:A:time:1"}
    assert only(DeadLetter, lab.published) == []


def test_a_switch_of_transformer_embeds_nothing_and_raises_no_alert(running):
    lab, inputs = running
    lab.switch(SAME_ENCODER)
    lab.settle()
    assert_settled_on(SAME_ENCODER, lab, inputs)
    assert len(lab.encoder_of(OLD.fingerprint).seen) == 72


def test_the_old_bundle_keeps_scoring_until_the_images_are_embedded_again(running):
    lab, inputs = running
    lab.switch(NEW)
    for run in (25, 26):
        lab.embedder.backlog.catch_up()
        inputs += (added := rounds("A", (1, 2, 3), [run]))
        (ranking,) = only(Ranking, lab.send(*added))
        assert (ranking.model, ranking.hours) == (OLD.fingerprint, 3 * (run - 1))
    lab.settle()
    assert_settled_on(NEW, lab, inputs)
    assert len(lab.encoder_of(NEW.fingerprint).seen) == 78, "each frame once for each encoder"

    inputs += (added := rounds("A", (1, 2, 3), [27]))
    lab.send(*added)
    assert len(lab.encoder_of(OLD.fingerprint).seen) == 78
    lab.switch(OLD)
    lab.settle()
    assert_settled_on(OLD, lab, inputs)
    assert len(lab.encoder_of(OLD.fingerprint).seen) == 81


@pytest.mark.parametrize("writes", range(8))
def test_a_crash_in_the_middle_of_a_switch_loses_nothing(running, writes):
    lab, inputs = running
    lab.switch(NEW)
    lab.fail_after = writes
    with pytest.raises(UnavailableError):
        lab.settle()
    lab.restart()
    lab.settle()
    assert_settled_on(NEW, lab, inputs)


@pytest.mark.parametrize("writes", [1, 4])
def test_a_switch_that_is_cut_short_raises_no_alert_about_old_frames(running, writes):
    lab, _ = running
    lab.switch(STRICT)
    lab.fail_after = writes
    with pytest.raises(UnavailableError):
        lab.settle()
    lab.settle()
    assert {entry.status for entry in lab.ranking().embryos} == {"unfamiliar"}
    assert {alert.kind for alert in only(Alert, lab.published)} == {"time"}


def test_a_cycle_that_finishes_as_its_model_changes_has_its_alerts_resolved(running):
    lab, _ = running
    lab.accept(change("A", DishFinished(), "person"))
    lab.switch(SAME_ENCODER)
    lab.settle()
    assert only(Alert, lab.published)[-1].resolved_at


def test_frames_embedded_again_count_as_neither_new_nor_late(running):
    lab, _ = running
    lab.switch(NEW)
    lab.settle()
    lab.send(*rounds("A", (1, 2, 3), [25]))
    value = lab.metrics.registry.get_sample_value
    assert value("embryostream_frames_total", {"status": "ok"}) == 75


def test_a_finished_cycle_keeps_its_model_and_is_not_embedded_again(running):
    lab, _ = running
    lab.send(change("A", DishFinished(), "person"))
    before = lab.ranking()
    lab.switch(NEW)
    lab.settle()
    assert (lab.ranking(), lab.encoder_of(NEW.fingerprint).seen) == (before, [])


def test_a_finished_cycle_keeps_its_scores_through_a_late_frame_until_it_is_reopened(running):
    lab, _ = running
    lab.send(change("A", DishFinished(), "person"))
    for run, bundle in ((25, SAME_ENCODER), (27, NEW)):
        before = lab.ranking().model
        lab.switch(bundle)
        lab.send(*rounds("A", (1, 2, 3), [run]))
        lab.settle()
        assert lab.ranking().model == before
        lab.send(change("A", DishFinished(finished=False), "person"))
        lab.send(*rounds("A", (1, 2, 3), [run + 1]))
        lab.settle()
        assert lab.ranking().model == bundle.fingerprint
        lab.send(change("A", DishFinished(), "person"))


def test_a_dish_that_joins_after_a_switch_is_never_scored_without_its_history(running):
    lab, _ = running
    lab.send(change("A", DishFinished(), "person"))
    lab.switch(NEW)
    lab.settle()
    lab.send(interval("B", 180), *rounds("B", (1,), range(1, 25)))
    lab.send(record("B", "A"))
    lab.send(frame("B", 1, 25))
    lab.settle()
    last = [row for row in only(ScoreRow, lab.published) if (row.dish_id, row.run) == ("B", 25)]
    assert {(row.cycle_id, row.frame_tokens) for row in last} == {("A", 25)}


def test_drift_shows_frames_and_scores_unlike_the_training_data():
    def drift(look, mean):
        measured = {"score_mean_day0": mean, "score_sd_day0": 0.1}
        lab = Lab(altered(OLD, measured=measured))
        assert math.isnan(lab.metrics.registry.get_sample_value("embryostream_score_drift"))
        lab.send(interval("A"), *rounds("A", (1, 2), (1, 2, 3)), frame("A", 3, 1, look))
        scores = [row.viability for row in lab.newest.rows() if row.viability is not None]
        value = lab.metrics.registry.get_sample_value
        expected = (sum(scores) / len(scores) - mean) / 0.1
        assert value("embryostream_score_drift") == pytest.approx(expected)
        return value("embryostream_embedding_drift")

    assert drift("GOOD", 0.2) == pytest.approx(1, abs=0.1)
    assert drift("STRANGE", 0.6) > 2


def test_a_switch_leaves_no_drift_of_the_last_bundle():
    lab = Lab(altered(OLD, measured={"score_mean_day0": 9, "score_sd_day0": 0.1}))
    lab.send(interval("A"), *rounds("A", (1, 2), (1, 2, 3)))
    value = lab.metrics.registry.get_sample_value
    assert value("embryostream_score_drift") < -1
    lab.scorer.switch(SAME_ENCODER)
    assert math.isnan(value("embryostream_score_drift"))
    assert math.isnan(value("embryostream_embedding_drift"))


def saved(bundle, folder, gain=None, year=2025):
    altered(bundle, morphology_sha256=MorphologyWeights.open().sha256).save(folder)
    fingerprint = Bundle.load(str(folder)).fingerprint
    if gain is not None:
        card = {"model": fingerprint, "gain": gain, "verdict": (), "figures": {}}
        (folder / CARD).write_text(
            ModelCard(**card, evaluated_at=datetime(year, 1, 1, tzinfo=UTC)).model_dump_json()
        )
    return fingerprint


@pytest.mark.parametrize(("gain", "cause"), [(None, "not been evaluated"), (False, "did not beat")])
def test_a_bundle_with_no_gain_shown_is_served_only_when_asked_for(tmp_path, gain, cause):
    saved(OLD, tmp_path, gain)
    with pytest.raises(InputError, match=f"{cause}.*--unproven"):
        check_model(Settings(model=str(tmp_path)))
    check_model(Settings(model=str(tmp_path), unproven=True))


def test_another_bundles_card_counts_for_nothing(tmp_path):
    saved(OLD, tmp_path, gain=True)
    check_model(Settings(model=str(tmp_path)))
    saved(SAME_ENCODER, tmp_path)
    with pytest.raises(InputError, match="not been evaluated"):
        check_model(Settings(model=str(tmp_path)))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("EMBRYOSTREAM_CACHE_DIR", str(tmp_path / "commands"))
    return lambda *words: main(["model", *map(str, words), "--data-dir", str(tmp_path / "data")])


@pytest.fixture
def archive(tmp_path):
    return Archive(FolderStore(tmp_path / "data" / "archive"))


def test_the_newest_card_decides_whether_the_folder_or_the_archive_has_it(tmp_path, model, archive):
    fingerprint = saved(OLD, tmp_path / "copy", gain=True)
    assert model("use", tmp_path / "copy") == 0
    saved(OLD, tmp_path / "judged again", gain=False, year=2026)
    assert model("use", tmp_path / "judged again") == 2
    assert not archive.card(fingerprint).gain
    assert model("use", tmp_path / "copy") == 2
    with pytest.raises(InputError, match="did not beat"):
        Deployment(Settings(model=str(tmp_path / "copy")), archive, Metrics()).keep()


def test_a_rollback_is_checked_as_a_choice_is(tmp_path, model, archive, capsys):
    first, second = saved(OLD, tmp_path / "1", gain=True), saved(SAME_ENCODER, tmp_path / "2", True)
    assert model("use", tmp_path / "1") == model("use", tmp_path / "2") == 0
    (weights,) = (key for key in archive.store.keys(f"bundles/{first}") if "-weights" in key)
    whole = archive.store.get(weights)
    archive.store.put(weights, whole[:100])
    assert (model("rollback"), archive.registry.chosen()[-1]) == (1, second)
    archive.store.put(weights, whole)

    archive.store.put(*archive.store.keys(f"cards/{first}"), b"bit rot")
    assert (model("rollback"), archive.registry.chosen()[-1]) == (2, second)
    assert model("rollback", "--unproven") == 0
    assert f"{first}\tchosen\tunevaluated" in capsys.readouterr().out


def test_a_process_keeps_its_model_if_its_cache_fails_or_the_choices_are_lost(
    tmp_path, model, archive, monkeypatch
):
    monkeypatch.setattr("embryostream.cli.deployment.SECONDS_BETWEEN_LOOKS", 0)
    first, _ = saved(OLD, tmp_path / "1", gain=True), saved(SAME_ENCODER, tmp_path / "2", True)
    assert model("use", tmp_path / "1") == 0
    (tmp_path / "a file").touch()
    models = Deployment(
        Settings(model="archive", cache_dir=tmp_path / "a file"), archive, Metrics()
    )
    assert model("use", tmp_path / "2") == 0
    assert not models.follow(models.bundle)
    for key in list(archive.store.keys("serving")):
        archive.store.delete(key)
    assert (models.follow(models.bundle), models.serving) == (False, first)


def test_a_process_follows_use_and_rollback_and_passes_over_a_damaged_bundle(
    tmp_path, model, archive, capsys, monkeypatch
):
    def followed():
        models.follow(models.bundle)
        return models.serving

    monkeypatch.setattr("embryostream.cli.deployment.SECONDS_BETWEEN_LOOKS", 0)
    first, second, third = (
        saved(small_bundle(n), tmp_path / str(n), gain) for n, gain in enumerate((True, True, None))
    )
    assert model("use", tmp_path / "0") == 0
    assert model("rollback") == model("use", tmp_path / "2") == 2
    settings = Settings(model="archive", cache_dir=tmp_path / "cache")
    models = Deployment(settings, archive, Metrics())
    assert (models.serving, archive.card(first).gain) == (first, True)

    assert (model("use", tmp_path / "1"), followed()) == (0, second)
    assert (model("rollback"), followed()) == (0, first)
    assert model("use", tmp_path / "2", "--unproven") == 0
    (stored,) = (tmp_path / "data" / "archive" / "bundles" / third).glob("*-manifest.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"basis": "clinical"}))
    assert followed() == first

    capsys.readouterr()
    model("list")
    assert f"{second}\tkept\tgain" in capsys.readouterr().out
