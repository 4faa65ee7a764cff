"""The whole live system in one process."""

import time
from argparse import Namespace

from embryostream.cli.cluster import DASHBOARD_PORT
from embryostream.cli.models import bundle_for, encoder_for
from embryostream.cli.output import Output
from embryostream.cli.process import Process, check_watch, monitored, sole_use_of
from embryostream.cli.web import open_dashboard
from embryostream.dashboard.accounts import User
from embryostream.dashboard.service import Dashboard, Screens
from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.polling import Loop, run_until_stopped
from embryostream.schemas.messages import Publisher
from embryostream.schemas.settings import Settings, required
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox, Readers
from embryostream.storage.store import ARCHIVE_FOLDER, FolderStore


def serve(args: Namespace, settings: Settings) -> None:
    check_watch(settings)
    with (
        sole_use_of(required(settings.data_dir, "data_dir")),
        monitored(settings, DASHBOARD_PORT) as process,
    ):
        printed = [Output(args.format)] if args.format else []
        run_until_stopped(process.health, *embedded_loops(settings, process, *printed))


def embedded_loops(
    settings: Settings, process: Process, *readers: Publisher, guest: User | None = None
) -> list[Loop]:
    bundle = bundle_for(settings.model)
    from embryostream.stream_processors.embedded import Pipeline

    data_dir = required(settings.data_dir, "data_dir")
    archive = Archive(FolderStore(data_dir / ARCHIVE_FOLDER))
    screens = Screens(data_dir, archive, time.time)
    results = Outbox(archive, Readers(screens.index, *readers), process.metrics, time.time)
    pipeline = Pipeline(encoder_for(settings, process.metrics), bundle, results, settings)
    pipeline.scorer.take_over()
    board = Dashboard(screens, pipeline.outbox, settings, process.health, guest=guest)
    gateway = Gateway(settings, data_dir, pipeline.outbox)
    # One thread drives the embedder and the scorer, and a person's action goes before any frame.
    work = Loop([board.desk.forward, gateway.poll, pipeline.scorer.catch_up])
    return [work, Loop([board.rebuild.step], idle_seconds=60), *open_dashboard(board, process)]
