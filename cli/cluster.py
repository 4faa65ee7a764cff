"""The commands that run on Kafka and MinIO. Each imports only its own half, and most no torch."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from platformdirs import user_state_path

from embryostream.cli.process import check_watch, connected, sole_use_of
from embryostream.monitoring.polling import Loop, run_until_stopped
from embryostream.schemas.messages import Frame
from embryostream.schemas.settings import Settings

DASHBOARD_PORT, INGEST_PORT, EMBEDDER_PORT, SCORER_PORT = 8400, 8401, 8402, 8403


def state_dir(settings: Settings) -> Path:
    return settings.data_dir or user_state_path("embryostream")


def ingest(args: Namespace, settings: Settings) -> None:
    from embryostream.ingest.gateway import Gateway

    check_watch(settings)
    with connected(settings, INGEST_PORT) as (process, outbox, _):
        gateway = process.health.patiently(lambda: Gateway(settings, state_dir(settings), outbox))
        run_until_stopped(process.health, Loop([gateway.poll]))


def embedder(args: Namespace, settings: Settings) -> None:
    from embryostream.cli.models import encoder_for
    from embryostream.stream_processors.embedder import Embedder
    from embryostream.stream_processors.faust_worker import FaustWorker

    with connected(settings, EMBEDDER_PORT) as (process, outbox, _):
        handle = Embedder(encoder_for(settings, process.metrics), outbox).handle
        size = settings.batch_size
        FaustWorker("embedder", Frame, handle, size, settings, outbox, process.health).run()


def scorer(args: Namespace, settings: Settings) -> None:
    from embryostream.cli.models import bundle_for

    bundle = bundle_for(settings.model)
    from embryostream.stream_processors.scorer import Scorer
    from embryostream.stream_processors.scorer_worker import ScorerWorker

    with connected(settings, SCORER_PORT) as (process, outbox, _):
        ScorerWorker(Scorer(bundle, outbox, settings), settings, outbox, process.health).run()


def dashboard(args: Namespace, settings: Settings) -> None:
    from embryostream.cli.web import open_dashboard
    from embryostream.dashboard.feed import KafkaFeed
    from embryostream.dashboard.service import Dashboard, Screens

    folder = state_dir(settings)
    with sole_use_of(folder), connected(settings, DASHBOARD_PORT) as (process, outbox, kafka):
        patiently = process.health.patiently
        screens = patiently(lambda: Screens(folder, outbox.archive, outbox.clock))
        board = patiently(
            lambda: Dashboard(screens, outbox, settings, process.health, kafka.resend)
        )
        with closing(KafkaFeed(board.index, settings, board.rebuild.start_again)) as feed:
            # Its place in the topics is fixed first, so that the archive covers all before it.
            patiently(feed.poll)
            errands = Loop([board.desk.forward, board.rebuild.step])
            run_until_stopped(
                process.health, Loop([feed.poll]), errands, *open_dashboard(board, process)
            )
