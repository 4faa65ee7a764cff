"""What `serve` runs, on its real folder, driven a step at a time with a clock that skips."""

import time

from fastapi.testclient import TestClient

from embryostream.cli.main import main
from embryostream.custody.janitor import Janitor
from embryostream.dashboard.accounts import User
from embryostream.dashboard.app import web_app
from embryostream.dashboard.service import Dashboard, Screens
from embryostream.inference.bundle import Bundle
from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.health import Health
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox, Readers
from embryostream.storage.s3 import S3Store
from embryostream.storage.store import FolderStore
from embryostream.stream_processors.embedded import Pipeline
from support.scripted_lab import ScriptedLab
from support.text_encoder import TextEncoder


class OneProcess:
    def __init__(self, root, script=None, **settings):
        self.script = script or ScriptedLab(root, seed=1, dishes=4, runs=20, wells=3)
        self.settings = Settings(**self.script.settings, cache_dir=root / "cache", **settings)
        self.data, self.cache = self.settings.data_dir, self.settings.cache_dir
        self.skipped, self.published = 0.0, []
        self._config = root / "lab.toml"
        values = settings | {"data_dir": self.data, "cache_dir": self.cache}
        self._config.write_text("".join(f"{name} = '{v}'\n" for name, v in values.items()))
        self.start()

    def clock(self):
        return time.time() + self.skipped

    def start(self):
        settings, bundle = self.settings, Bundle.load(self.settings.model)
        store = S3Store(settings) if settings.s3_url else FolderStore(self.data / "archive")
        self.archive = Archive(store)
        screens = Screens(self.data, self.archive, self.clock)
        self.index, self.encoder = screens.index, TextEncoder(bundle.manifest.embedding)
        results = Outbox(self.archive, Readers(self.index, self), Metrics(), self.clock)
        self.pipeline = Pipeline(self.encoder, bundle, results, settings)
        self.pipeline.scorer.take_over()
        self.outbox = Outbox(
            self.archive, Readers(self.pipeline, self), results.metrics, self.clock
        )
        guest = User(name="admin", role="admin")
        self.board = Dashboard(screens, self.outbox, settings, Health(), guest=guest)
        self.gateway = Gateway(settings, self.data, self.outbox, lambda: lambda: True)
        self.janitor = Janitor(self.archive, settings, self.clock)
        self.client = TestClient(web_app(self.board), base_url="http://localhost")

    def publish(self, messages):
        self.published += messages

    def work(self, rounds=4):
        """Do all that there is to do, over enough seconds for files to settle and be checked."""
        board = self.board
        steps = board.forgetting.step, board.desk.forward, self.gateway.poll
        steps += self.pipeline.scorer.catch_up, board.rebuild.step, self.janitor.step
        self.archive.tombstones.read()
        for _ in range(rounds):
            self.skipped += 6
            while any(step() for step in steps):
                pass
        board.keep_watch()

    def get(self, path):
        return self.client.get(f"/api/{path}").raise_for_status().json()

    def act(self, cycle_id, **body):
        self.client.post(
            "/api/actions", json={"cycle_id": cycle_id, "body": body}
        ).raise_for_status()
        self.work(1)

    def command(self, *words):
        return main([*map(str, words), "--config", str(self._config)])
