"""The whole live system in one process."""

import time
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from embryostream.cli.cards import newest_card
from embryostream.cli.deployment import Deployment, check_model
from embryostream.cli.folder_lock import sole_use_of
from embryostream.cli.output import Output
from embryostream.cli.process import Process, check_watch, monitored
from embryostream.cli.web import open_dashboard
from embryostream.custody.janitor import Janitor
from embryostream.dashboard.accounts import User
from embryostream.dashboard.service import Dashboard, Screens
from embryostream.dashboard.sign_on import sign_on_wanted
from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.gpu import GpuCollector
from embryostream.monitoring.polling import Loop, run_until_stopped
from embryostream.schemas.settings import Settings, required
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox, Readers
from embryostream.storage.store import ARCHIVE_FOLDER, FolderStore, TimedStore

if TYPE_CHECKING:
    from embryostream.inference.bundle import Bundle
    from embryostream.inference.encoder import Encoder


def serve(args: Namespace, settings: Settings) -> None:
    check_watch(settings)
    sign_on_wanted(settings)  # Refuses bad settings before the model is loaded.
    with (
        sole_use_of(required(settings.data_dir, "data_dir")),
        monitored(settings, "serve") as process,
    ):
        process.metrics.registry.register(GpuCollector())
        run_until_stopped(process.health, *embedded_loops(settings, process, args.format))


def embedded_loops(
    settings: Settings, process: Process, form: str | None = None, guest: User | None = None
) -> list[Loop]:
    check_model(settings)
    from embryostream.stream_processors.embedded import Pipeline

    data_dir = required(settings.data_dir, "data_dir")
    patiently = process.health.patiently
    store = TimedStore(FolderStore(data_dir / ARCHIVE_FOLDER), process.metrics.storage)
    archive = patiently(lambda: Archive(store))
    models = Deployment(settings, archive, process.metrics)
    printed = [Output(form, partial(newest_card, archive))] if form else []

    def load(fingerprint: str) -> "tuple[Encoder, Bundle]":
        bundle = models.bundle(fingerprint)
        for output in printed:
            output.admit(bundle.manifest.basis)
        return models.encoder(fingerprint), bundle

    def switch(fingerprint: str) -> None:
        encoder, bundle = load(fingerprint)
        pipeline.embedder.switch(encoder)
        pipeline.scorer.switch(bundle)

    serving = load(models.serving)
    patiently(models.keep)
    screens = patiently(lambda: Screens(data_dir, archive, time.time))
    results = Outbox(archive, Readers(screens.index, *printed), process.metrics, time.time)
    pipeline = Pipeline(*serving, results, settings, models.earlier_encoder, models.earlier_bundle)
    pipeline.scorer.take_over()
    pipeline.embedder.backlog.take_over()
    outbox = pipeline.outbox
    board = patiently(lambda: Dashboard(screens, outbox, settings, process.health, guest=guest))
    # Here a frame is confirmed only once it is stored, so none is ever on its way.
    gateway = patiently(lambda: Gateway(settings, data_dir, outbox, lambda: lambda: True))
    # One thread drives the embedder and the scorer, and a person's action goes before any frame.
    chores = pipeline.scorer.catch_up, pipeline.embedder.backlog.catch_up
    work = Loop([board.desk.forward, partial(models.follow, switch), gateway.poll, *chores])
    errands = board.forgetting.step, board.rebuild.step, Janitor(archive, settings, time.time).step
    return [work, Loop(errands, idle_seconds=1), *open_dashboard(board, process)]
