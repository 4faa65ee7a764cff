"""Where a bundle's evaluation is found: in its folder, or in the archive."""

from pathlib import Path

from pydantic import ValidationError

from embryostream.inference.manifest import Manifest
from embryostream.schemas.card import CARD, ModelCard
from embryostream.schemas.errors import DamagedObjectError
from embryostream.storage.archive import Archive


def card_in(folder: Path) -> ModelCard | None:
    """A card that was copied from another bundle counts for nothing."""
    try:
        card = ModelCard.model_validate_json((folder / CARD).read_bytes())
    except (OSError, ValidationError):
        return None
    return card if card.model == Manifest.read(folder).fingerprint else None


def newest_card(archive: Archive, fingerprint: str, folder: Path | None = None) -> ModelCard | None:
    """Store a folder's card first, so that a verdict that refuses its bundle reaches the pages."""
    if folder and (card := card_in(folder)):
        archive.put_card(card)
    try:
        return archive.card(fingerprint)
    except (DamagedObjectError, ValidationError):
        return None
