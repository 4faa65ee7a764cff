"""Open the encoder and the bundle that the settings name."""

import logging
from typing import TYPE_CHECKING

from embryostream.inference.encoder import Encoder, open_encoder
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.notices import NOTICES
from embryostream.schemas.settings import Settings

if TYPE_CHECKING:
    from embryostream.inference.bundle import Bundle

log = logging.getLogger(__name__)


def encoder_for(settings: Settings, metrics: Metrics) -> Encoder:
    return open_encoder(
        settings.backend,
        cache_dir=settings.cache_dir,
        weights_dir=settings.encoder_weights,
        observe=metrics.observe_encoder,
    )


def bundle_for(name: str | None) -> "Bundle":
    if name is None:
        raise InputError(
            "No model was named. Give --model a bundle that `embryostream train` wrote, or "
            "--model starter for demonstration scores that were never checked against a birth."
        )
    from embryostream.inference.bundle import Bundle  # Loads torch, which an embedder does without.

    bundle = Bundle.load(name)
    log.info("Model %s. %s", bundle.fingerprint, NOTICES[bundle.manifest.basis])
    return bundle
