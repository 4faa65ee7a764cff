"""Dishes, wells and planes from the names of files and folders, and stand-ins for people's."""

import hmac
import re
from functools import lru_cache

from embryostream.ingest.sources.findings import UnreadableError
from embryostream.schemas.identifiers import (
    DISH_PATTERN,
    MAX_IDENTIFIER_BYTES,
    MAX_RUN,
    MAX_WELL,
    FrameId,
    canonical_dish_id,
)
from embryostream.schemas.settings import Settings

FLAGS = re.IGNORECASE | re.ASCII
MAX_PLANE = 1000
STAND_IN = "unnamed-"

_DISH = re.compile(rf"{DISH_PATTERN}(?![a-z0-9])", FLAGS)
_PLANE_FOLDER = re.compile(r"(?:embryo_dataset_)?F([+-]?\d{1,3})(?:\.zip)?", FLAGS)
_CONTAINER = re.compile(r"(?:_pdb)?(?:\.pdb)?(?:\.zip)?$", FLAGS)
_CODE = re.compile(
    r"(?=.*\d)(?:(?:dish|slide|geri|miri|embryo|[a-z])(?![a-z])|[\d_.-])+"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    FLAGS,
)
_YEAR = r"(?:19[4-9]|200)\d"
_BIRTH_DATE = re.compile(
    rf"(?<!\d)(?:{_YEAR}([_.-]?)[01]\d\1[0-3]\d|[0-3]\d([_.-]?)[0-3]\d\2{_YEAR})(?!\d)"
)


def frame_id(dish_id: str, well: int, run: int, plane: int) -> FrameId:
    if not (0 <= well <= MAX_WELL and 0 <= run <= MAX_RUN and abs(plane) <= MAX_PLANE):
        limits = f"wells go to {MAX_WELL}, runs to {MAX_RUN} and planes to {MAX_PLANE}"
        raise UnreadableError(f"its name gives a number out of range: {limits}")
    return FrameId(dish_id, well, run, plane)


@lru_cache(1024)
def plane_of_folder(name: str) -> int | None:
    found = _PLANE_FOLDER.fullmatch(name)
    return int(found[1]) if found else None


@lru_cache(256)
def plane_of(folders: tuple[str, ...]) -> int:
    """A plane's folder holds the frames, or the folders of their wells or embryos."""
    planes = map(plane_of_folder, reversed(folders[-3:]))
    return next((plane for plane in planes if plane is not None), 0)


@lru_cache(1024)
def embryoscope_dish_in(name: str) -> str | None:
    found = _DISH.search(name)
    return canonical_dish_id(found[0]) if found else None


def dish_in(names: tuple[str, ...], settings: Settings) -> str:
    """Give the EmbryoScope dish that the last of these names, or its folder, holds.

    Otherwise the last name is the dish's.
    """
    for name in reversed(names[-2:]):
        if dish_id := embryoscope_dish_in(name):
            return dish_id
    return safe_name(_CONTAINER.sub("", names[-1]), settings)


def safe_name(name: str, settings: Settings) -> str:
    """Labs name folders after patients. Only a plain code is kept; any other gets a stand-in."""
    if len(name) <= MAX_IDENTIFIER_BYTES and _CODE.fullmatch(name) and not _BIRTH_DATE.search(name):
        return name
    key = settings.id_key.get_secret_value().encode() if settings.id_key else b""
    return STAND_IN + hmac.new(key, name.encode(errors="replace"), "sha256").hexdigest()[:10]


def person_key(identifier: str, id_key: bytes) -> str:
    """Hash a patient or an egg provider alike, whether a table or a server names her."""
    return hmac.digest(id_key, identifier.casefold().encode(errors="replace"), "sha256").hex()[:32]


def split_embryo(name: str) -> tuple[str, int]:
    """`<dish>-<well>` gives both. Any other embryo is well 1 of a dish of its own."""
    found = re.fullmatch(r"(.+)-(\d\d?)", name, FLAGS)
    return (found[1], int(found[2])) if found else (name, 1)
