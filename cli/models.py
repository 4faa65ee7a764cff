"""Open the encoder and the bundle that the settings name."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from embryostream.inference.backends.weights import find_weights, sha256_of
from embryostream.inference.embedding import CNN, DEIT, PIXELS, FrameEncoder
from embryostream.inference.encoder import Encoder, open_encoder
from embryostream.inference.manifest import Manifest, bundle_folder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.views import PAPER, View
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.inputs import reads
from embryostream.schemas.notices import NOTICES
from embryostream.schemas.settings import Settings

if TYPE_CHECKING:
    from embryostream.inference.bundle import Bundle

log = logging.getLogger(__name__)

NO_MODEL = (
    "No model was named. Give --model a bundle that `embryostream train` wrote, or "
    "--model starter for demonstration scores that were never checked against a birth."
)


def encoder_for(settings: Settings, metrics: Metrics) -> Encoder:
    """Compute what the bundle reads and no more. With none named, what the starter reads."""
    folder = bundle_folder(settings.model or "starter")
    manifest = Manifest.read(folder)
    return encoder_of(manifest, folder, settings, metrics)


def encoder_of(manifest: Manifest, folder: Path, settings: Settings, metrics: Metrics) -> Encoder:
    morphology, file = manifest.morphology_in(folder), encoder_file(manifest, folder, settings)
    view = manifest.embedding.view
    return _open(manifest.inputs, morphology, manifest.encoder, file, view, settings, metrics)


def encoder_file(manifest: Manifest, folder: Path, settings: Settings) -> Path | None:
    """Find and check the weights of a bundle's encoder, if it reads any."""
    name, sha256, _ = manifest.encoder
    if name != CNN:
        wanted = manifest.embedding.width
        return find_weights(settings.encoder_weights, name, sha256) if wanted else None
    own = folder / "weights.safetensors"
    if not (own.is_file() and sha256_of(own) == sha256):
        raise InputError(f"{own}: does not match its manifest. Copy it again.")
    return own


def encoder_reading(
    inputs: str,
    morphology: MorphologyWeights,
    settings: Settings,
    metrics: Metrics,
    encoder_name: str | None = None,
    view: View | None = None,
) -> Encoder:
    """Open an encoder for which there is no bundle yet."""
    encoder = DEIT
    if encoder_name not in (None, DEIT.name):
        from embryostream.inference.frame_graph.encoders import timm_encoder

        encoder = timm_encoder(str(encoder_name), settings.encoder_weights)
    return _open(inputs, morphology, encoder, None, view, settings, metrics)


def cropper(morphology: MorphologyWeights, settings: Settings) -> Encoder:
    """Open an encoder whose vectors are the pictures that the blastocyst network learns from."""
    return _open("v", morphology, PIXELS, None, PAPER, settings, Metrics())


def _open(
    inputs: str,
    morphology: MorphologyWeights,
    encoder: FrameEncoder,
    weights: Path | None,
    view: View | None,
    settings: Settings,
    metrics: Metrics,
) -> Encoder:
    video, masks = reads(inputs, "v"), reads(inputs, "v'")
    if (video or masks) and not weights and encoder != PIXELS:
        weights = find_weights(settings.encoder_weights, encoder.name, encoder.sha256)
    return open_encoder(
        settings.backend,
        cache_dir=settings.cache_dir,
        video=video,
        masks=masks,
        morphology=morphology,
        encoder=encoder,
        weights=weights,
        view=view,
        observer=metrics.observe_encoder,
    )


def bundle_for(name: str | None) -> "Bundle":
    if name is None:
        raise InputError(NO_MODEL)
    from embryostream.inference.bundle import Bundle  # Loads torch, which an embedder does without.

    bundle = Bundle.load(name)
    log.info("Model %s. %s", bundle.fingerprint, NOTICES[bundle.manifest.basis])
    return bundle
