"""The live commands. Each imports only its own half, so that `ingest` never loads torch."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from embryostream.cli.output import Output
from embryostream.cli.process import monitored
from embryostream.ingest.gateway import Gateway
from embryostream.monitoring.health import Health
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.messages import Frame, Message, Ranking, ScoreRow
from embryostream.schemas.settings import Settings, required
from embryostream.storage.archive import Archive
from embryostream.storage.outbox import Outbox
from embryostream.storage.s3 import S3Store
from embryostream.storage.store import ARCHIVE_FOLDER, FolderStore
from embryostream.stream_processors.kafka import KafkaPublisher
from embryostream.stream_processors.polling import poll_until_stopped

SERVE_PORT, INGEST_PORT, EMBEDDER_PORT, SCORER_PORT = 8400, 8401, 8402, 8403


def serve(args: Namespace, settings: Settings) -> None:
    output = Output(args.format)
    shown: dict[str, object] = {}

    def show(messages: Sequence[Message]) -> None:
        if output.wants_rows:
            output.rows(message for message in messages if isinstance(message, ScoreRow))
            return
        for ranking in (message for message in messages if isinstance(message, Ranking)):
            if ranking.embryos and shown.get(ranking.cycle_id) != hash(ranking.embryos):
                shown[ranking.cycle_id] = hash(ranking.embryos)
                output.ranking(ranking)
        output.close_table()

    _check_watch(settings)
    with (
        _sole_use_of(required(settings.data_dir, "data_dir")),
        monitored(settings, SERVE_PORT) as (metrics, health),
    ):
        poll_until_stopped(health, *embedded_steps(settings, metrics, show))


def embedded_steps(
    settings: Settings, metrics: Metrics, show: Callable[[Sequence[Message]], None]
) -> list[Callable[[], int]]:
    data_dir = required(settings.data_dir, "data_dir")
    from embryostream.cli.models import bundle_for, encoder_for

    bundle = bundle_for(settings.model)
    from embryostream.stream_processors.embedded import Pipeline

    archive = Archive(FolderStore(data_dir / ARCHIVE_FOLDER))
    encoder = encoder_for(settings, metrics)
    pipeline = Pipeline(archive, encoder, bundle, metrics, time.time, settings.cached_frames, show)
    pipeline.scorer.take_over()
    return [Gateway(settings, data_dir, pipeline.outbox, time.time).poll, pipeline.scorer.catch_up]


def ingest(args: Namespace, settings: Settings) -> None:
    _check_watch(settings)
    state_dir = settings.data_dir or user_state_path("embryostream")
    with _connected(settings, INGEST_PORT) as (outbox, health):
        gateway = health.patiently(lambda: Gateway(settings, state_dir, outbox, time.time))
        poll_until_stopped(health, gateway.poll)


def embedder(args: Namespace, settings: Settings) -> None:
    from embryostream.cli.models import encoder_for
    from embryostream.stream_processors.embedder import Embedder
    from embryostream.stream_processors.faust_worker import FaustWorker

    with _connected(settings, EMBEDDER_PORT) as (outbox, health):
        handle = Embedder(encoder_for(settings, outbox.metrics), outbox).handle
        FaustWorker("embedder", Frame, handle, settings.batch_size, settings, outbox, health).run()


def scorer(args: Namespace, settings: Settings) -> None:
    from embryostream.cli.models import bundle_for

    bundle = bundle_for(settings.model)
    from embryostream.stream_processors.scorer import Scorer
    from embryostream.stream_processors.scorer_worker import ScorerWorker

    with _connected(settings, SCORER_PORT) as (outbox, health):
        cycles = Scorer(bundle, outbox, time.time, settings.cached_frames)
        ScorerWorker(cycles, settings, outbox, health).run()


@contextmanager
def _connected(settings: Settings, usual_port: int) -> Iterator[tuple[Outbox, Health]]:
    """Wait for both servers, creating the bucket and the topics on first use."""
    with (
        closing(KafkaPublisher(settings)) as publisher,
        monitored(settings, usual_port) as (metrics, health),
    ):
        archive = health.patiently(lambda: Archive(S3Store(settings)))
        health.patiently(lambda: publisher.publish([]))
        yield Outbox(archive, publisher, metrics), health


def _check_watch(settings: Settings) -> None:
    folder = required(settings.watch, "watch")
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give --watch the incubator's export folder.")
    if settings.data_dir and settings.data_dir.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{settings.data_dir}: lies in the watched folder. Give another --data-dir."
        )


@contextmanager
def _sole_use_of(folder: Path) -> Iterator[None]:
    """Two scorers on one archive would each publish from half of the frames."""
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(timeout=2)
    except Timeout:
        raise InputError(f"{folder}: another embryostream is using it. Stop that one.") from None
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Give another --data-dir.") from None
    try:
        yield
    finally:
        lock.release()
