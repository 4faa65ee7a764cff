"""Folders of frames named as EmbryoScope exports them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from embryostream.schemas.identifiers import DISH_PATTERN, FrameId, canonical_dish_id
from embryostream.schemas.messages import MAX_IMAGE_BYTES
from embryostream.storage.jpeg import with_end_marker

EXAMPLE_NAME = "D2024.01.15_S01234_I9999_WELL01_RUN1.jpeg"
_NAME = re.compile(
    rf"(?P<dish>{DISH_PATTERN})_WELL0*(?P<well>\d\d?)_RUN0*(?P<run>\d{{1,5}})\.jpe?g$",
    re.IGNORECASE | re.ASCII,
)


class OversizedFileError(Exception):
    def __str__(self) -> str:
        return f"the file is over {MAX_IMAGE_BYTES // 2**20} MB, which no frame is"


class RivalFilesError(Exception):
    def __str__(self) -> str:
        return "two files with different images claim this frame: keep one focal plane and one copy"


@dataclass
class Listing:
    frames: dict[FrameId, list[str]] = field(default_factory=dict)
    """Each frame's files: more than one where a folder holds copies."""
    other_images: int = 0
    unreadable_folders: list[OSError] = field(default_factory=list)


def list_frames(roots: Iterable[Path]) -> Listing:
    listing = Listing()
    for name, path in _files(roots, listing.unreadable_folders):
        if found := _NAME.search(name):
            frame = FrameId(canonical_dish_id(found["dish"]), int(found["well"]), int(found["run"]))
            listing.frames.setdefault(frame, []).append(path)
        elif name.lower().endswith((".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")):
            listing.other_images += 1
    return listing


def read_image(paths: list[str]) -> bytes:
    images = []
    for path in sorted(paths):
        with open(path, "rb") as file:  # noqa: PTH123 - paths stay strings, for speed
            if os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
                raise OversizedFileError
            images.append(file.read()[:MAX_IMAGE_BYTES])
    if len(images) > 1 and len(set(map(with_end_marker, images))) > 1:
        raise RivalFilesError
    return images[0]


def _files(roots: Iterable[Path], errors: list[OSError]) -> Iterator[tuple[str, str]]:
    folders, visited = [], set()
    for root in roots:
        if root.is_file():
            yield root.name, str(root)
        else:
            folders.append(str(root))
    while folders:
        folder = folders.pop()
        real = os.path.realpath(folder)  # Links are followed, but never in a circle.
        if real in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if entry.is_file():
                        yield entry.name, entry.path
                    elif entry.is_dir():
                        folders.append(entry.path)
        except OSError as error:
            errors.append(error)
