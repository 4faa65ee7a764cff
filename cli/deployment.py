"""Which bundle a live process serves: a fixed one, or whichever the archive names."""

import logging
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from embryostream.cli.cards import card_in, newest_card
from embryostream.cli.models import NO_MODEL, bundle_for, encoder_of
from embryostream.inference.embedding import Embedding
from embryostream.inference.encoder import Encoder
from embryostream.inference.manifest import MANIFEST, STARTER, Manifest, bundle_folder
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.card import ModelCard
from embryostream.schemas.errors import DamagedObjectError, InputError, UnavailableError
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive

if TYPE_CHECKING:
    from embryostream.inference.bundle import Bundle

log = logging.getLogger(__name__)

FOLLOW = "archive"
"""As `--model`: serve whatever `embryostream model use` chose last."""
SECONDS_BETWEEN_LOOKS = 2.0
SECONDS_BETWEEN_TRIES = 60.0


def admit(name: str, card: ModelCard | None, settings: Settings) -> None:
    """Refuse a bundle that has shown no gain, unless it was asked for in so many words."""
    if not (name == "starter" or settings.unproven or (card and card.gain)):
        cause = "did not beat age alone when evaluated" if card else "has not been evaluated"
        remedy = "Train on more cycles" if card else "Run `embryostream evaluate`"
        raise InputError(
            f"{name}: {cause}. {remedy}, or give --unproven to serve it with a warning "
            "on every page."
        )


def check_model(settings: Settings) -> None:
    """Refuse what can be refused before any server is waited for."""
    if settings.model is None:
        raise InputError(NO_MODEL)
    if settings.outlines:
        raise InputError("Live scores cannot use supplied outlines. Unset `outlines`.")
    if settings.model != FOLLOW:
        Manifest.read(folder := bundle_folder(settings.model))
        admit(settings.model, card_in(folder), settings)


def await_choice(settings: Settings, archive: Archive) -> None:
    """A new installation's workers start before anyone can choose their model."""
    if settings.model == FOLLOW and not archive.registry.chosen():
        raise UnavailableError("a model: run `embryostream model use DIR`")


def store_bundle(archive: Archive, folder: Path) -> str:
    """Keep a bundle with the scores that it will give, and give its fingerprint."""
    manifest = Manifest.read(folder)
    morphology = manifest.morphology_in(folder).files
    archive.registry.put(
        manifest.fingerprint, [folder / MANIFEST, folder / "weights.safetensors", *morphology]
    )
    return manifest.fingerprint


class Deployment:
    def __init__(self, settings: Settings, archive: Archive, metrics: Metrics) -> None:
        self._settings, self._archive, self._metrics = settings, archive, metrics
        self._looked_at, self._refused_until = time.monotonic(), dict[str, float]()
        self._encoders: dict[Embedding, Encoder] = {}
        self.bundle = lru_cache(3)(self._bundle)
        self.encoder = lru_cache(64)(self._encoder)
        if settings.model == FOLLOW:
            if not (chosen := archive.registry.chosen()):
                raise InputError("The archive names no model. Run `embryostream model use DIR`.")
            self.serving, self._given = chosen[-1], None
        else:
            self._given = bundle_folder(settings.model) if settings.model else STARTER
            self.serving = Manifest.read(self._given).fingerprint

    def keep(self) -> None:
        """Store a bundle given as a folder, so that its cycles can go on with it after a switch."""
        if self._given:
            card = newest_card(self._archive, self.serving, self._given)
            admit(self._settings.model or "starter", card, self._settings)
            store_bundle(self._archive, self._given)

    def follow(self, switch: Callable[[str], None]) -> bool:
        """Call `switch` if another bundle was chosen. One that fails to load is passed over."""
        now = time.monotonic()
        if self._given or now - self._looked_at < SECONDS_BETWEEN_LOOKS:
            return False
        self._looked_at = now
        chosen = [self.serving, *self._archive.registry.chosen()][-1]  # An emptied one names none.
        if chosen == self.serving or now < self._refused_until.get(chosen, 0):
            return False
        try:
            switch(chosen)
        except (InputError, DamagedObjectError) as error:
            log.error("Model %s cannot serve, so %s stays: %s", chosen, self.serving, error)
            self._refused_until[chosen] = now + SECONDS_BETWEEN_TRIES
            return False
        self.serving = chosen
        return True

    def earlier_bundle(self, fingerprint: str) -> "Bundle | None":
        return self.bundle(fingerprint) if self._loads(fingerprint, self.bundle) else None

    def earlier_encoder(self, fingerprint: str) -> Encoder | None:
        return self.encoder(fingerprint) if self._loads(fingerprint, self.encoder) else None

    def _loads(self, fingerprint: str, load: Callable[[str], object]) -> bool:
        try:
            load(fingerprint)
        except (InputError, DamagedObjectError) as error:
            log.warning("The earlier model %s cannot be loaded: %s", fingerprint, error)
            return False
        return True

    def _folder(self, fingerprint: str) -> Path:
        if self._given and fingerprint == self.serving:
            return self._given
        return self._archive.registry.fetch(fingerprint, self._settings.cache_dir)

    def _bundle(self, fingerprint: str) -> "Bundle":
        return bundle_for(str(self._folder(fingerprint)))

    def _encoder(self, fingerprint: str) -> Encoder:
        manifest = Manifest.read(folder := self._folder(fingerprint))
        if manifest.embedding not in self._encoders:
            encoder = encoder_of(manifest, folder, self._settings, self._metrics)
            self._encoders[manifest.embedding] = encoder
        return self._encoders[manifest.embedding]
