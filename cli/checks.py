"""Whether the back ends and servers work. Nothing is created or sent."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from embryostream.ingest.sources.images import encode_grey
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError, UnavailableError
from embryostream.schemas.settings import Settings
from embryostream.storage.kafka_progress import WAIT_SECONDS, KafkaProgress
from embryostream.storage.s3 import S3Store


class Check(NamedTuple):
    name: str
    result: str
    failed: bool = False


def check_back_ends(settings: Settings) -> Iterator[Check]:
    if find_spec("torch") is None:
        yield Check("encoder", "not installed, as a gateway needs none")
        return
    if settings.model == "archive":  # `model use` checks a bundle before it can be chosen.
        settings = settings.model_copy(update={"model": None})
    from embryostream.inference.backends.cards import advice_on_cards

    yield from (Check(*each) for each in advice_on_cards().items())
    yield _attempt(f"encoder (--backend {settings.backend})", _encoder, settings)
    if settings.model:
        yield _attempt("model", _model, settings)


def check_servers(settings: Settings) -> Iterator[Check]:
    if settings.kafka:
        yield _attempt(f"Kafka at {settings.kafka}", _kafka, settings)
    else:
        yield Check("Kafka", "not set; `score` and `serve` need none")
    if url := settings.s3_url:
        yield _attempt(f"MinIO at {url.host}:{url.port}", _minio, settings)
    else:
        yield Check("MinIO", "not set; `score` and `serve` need none")


def _attempt(name: str, check: Callable[[Settings], str], settings: Settings) -> Check:
    try:
        return Check(name, check(settings))
    except (InputError, UnavailableError) as error:
        return Check(name, f"FAILS: {error}", failed=True)


def _encoder(settings: Settings) -> str:
    from embryostream.cli.models import encoder_for

    started = time.monotonic()
    encoder = encoder_for(settings, Metrics())
    encoder.embed([encode_grey(np.full((500, 500), 128, np.uint8))])
    return f"works, and starts in {time.monotonic() - started:.1f} s"


def _model(settings: Settings) -> str:
    from embryostream.cli.models import bundle_for

    bundle = bundle_for(settings.model)
    return f"{bundle.fingerprint} loads; its basis is {bundle.manifest.basis}"


def _kafka(settings: Settings) -> str:
    with closing(KafkaProgress(settings)) as kafka:
        return "works" if kafka.has_topics() else "works; its topics will be made on first use"


def _minio(settings: Settings) -> str:
    present = S3Store(settings, WAIT_SECONDS, create=False).exists()
    return "works" if present else "works; its bucket will be made on first use"
