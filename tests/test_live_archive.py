"""`train`, `evaluate` and `model` on a live archive in MinIO."""

import json

import pytest

from embryostream.cli.main import main
from embryostream.inference.bundle import Bundle
from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.card import CARD, ModelCard
from embryostream.schemas.messages import Frame
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox
from embryostream.storage.s3 import S3Store
from embryostream.stream_processors.embedder import Embedder
from support.cluster import cluster_values
from support.lab import only
from support.training_data import Clinic, QuickEncoder


class Intake:
    """A publisher that embeds frames into the archive and scores nothing."""

    def __init__(self, archive):
        self.now = 1e9
        self.outbox = Outbox(archive, self, Metrics(), lambda: self.now)
        self._embedder = Embedder(QuickEncoder(), self.outbox)

    def publish(self, messages):
        if frames := only(Frame, messages):
            self._embedder.handle(frames)

    def take_in(self, settings, folder):
        gateway = Gateway(settings, folder, self.outbox)
        for _ in range(4):
            self.now += 6
            while gateway.poll():
                pass


@pytest.mark.servers
def test_a_model_is_trained_judged_and_chosen_from_minio_with_no_frame_embedded_again(
    servers, tmp_path, monkeypatch
):
    def run(*words):
        return main([*map(str, words), "--s3-url", servers.s3_url])

    values, clinic, encoder = cluster_values(servers), Clinic(tmp_path, runs=1), QuickEncoder()
    flags, model = clinic.flags(), tmp_path / "model"
    source = {"watch": tmp_path / "frames", "records": tmp_path / "records.csv", "timezone": "UTC"}
    settings = Settings(**values, **source)
    archive = Archive(S3Store(settings))
    Intake(archive).take_in(settings, tmp_path / "gateway")
    for name in ("s3_access_key", "s3_secret_key", "bucket"):
        monkeypatch.setenv(f"EMBRYOSTREAM_{name.upper()}", values[name])
    monkeypatch.setattr("embryostream.cli.train.encoder_reading", lambda *_: encoder)
    monkeypatch.setattr("embryostream.cli.evaluate.encoder_of", lambda *_: encoder)
    monkeypatch.setattr("embryostream.cli.registry.encoder_file", lambda *_: None)

    assert run("train", *flags, "--epochs", 1, "--width", 8, "--out", model) == 0
    assert (run("model", "use", model), run("model", "use", model, "--unproven")) == (2, 0)
    assert run("evaluate", model, *flags, "--replay", 0, "--out", tmp_path / "report") == 0
    report = json.loads((tmp_path / "report/report.json").read_text())
    assert archive.registry.chosen() == [report["model"]] == [Bundle.load(str(model)).fingerprint]
    assert archive.card(report["model"]) == ModelCard.model_validate_json(
        (model / CARD).read_text()
    )
    assert encoder.seen == []
