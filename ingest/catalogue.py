"""Everything that finished sources hold, without reading an image."""

import hashlib
import time
from collections.abc import Iterable

import tenacity

from embryostream.ingest.inbox import RIVALS
from embryostream.ingest.packed_frames import PackedFrames
from embryostream.ingest.sources.base import Context, Stills, open_source
from embryostream.ingest.sources.findings import (
    AbsentError,
    DishNote,
    Entry,
    Problem,
    TryLaterError,
)
from embryostream.ingest.sources.images import as_jpeg
from embryostream.schemas.errors import InputError
from embryostream.schemas.locations import Location
from embryostream.schemas.settings import Settings
from embryostream.storage.jpeg import with_end_marker

MOST_UNPACKED = 10_000
_RETRYING = tenacity.Retrying(
    retry=tenacity.retry_if_exception_type(TryLaterError),
    wait=tenacity.wait_fixed(0.4),
    stop=tenacity.stop_after_attempt(2),
    reraise=True,
)


class Dish:
    def __init__(self, dish_id: str) -> None:
        self.note = DishNote(dish_id=dish_id)
        self.candidates = PackedFrames(dish_id)
        self.planes: set[int] = set()
        self.stamp: bytes | None = b""
        """Changes whenever a frame may have. None if the source cannot tell."""

    def extend(self, entries: list[Entry]) -> None:
        self.candidates.extend(entries)
        self.planes.update(entry.frame.plane for entry in entries)
        for entry in entries:
            if self.stamp is None or not entry.stamp:
                self.stamp = None
                break
            facts = (*entry.frame[1:], entry.origin, entry.stamp, entry.hours, entry.taken_at)
            self.stamp = hashlib.sha256(self.stamp + repr(facts).encode()).digest()


class Catalogue:
    def __init__(
        self,
        locations: Iterable[Location],
        settings: Settings,
        id_key: bytes,
        stills: Stills | None = None,
    ) -> None:
        self.dishes: dict[str, Dish] = {}
        self.problems: dict[tuple[str, str, str | None], tuple[Problem, int]] = {}
        """The first of each kind, and how many there were."""
        unwatched = settings.model_copy(update={"watch": None})
        self._context = Context(unwatched, id_key, time.time, stills=stills)
        notes: dict[str, DishNote] = {}
        unpacked: list[Entry] = []
        for location in dict.fromkeys(locations):
            for finding in open_source(location, self._context).everything():
                if isinstance(finding, Entry):
                    unpacked.append(finding)
                elif isinstance(finding, DishNote):
                    notes[finding.dish_id] = finding
                else:
                    self._count(finding)
                if len(unpacked) == MOST_UNPACKED:
                    self._pack(unpacked)
                    unpacked = []
        self._pack(unpacked)
        for dish_id, dish in self.dishes.items():
            dish.note = notes.get(dish_id, dish.note)
        self.close()

    def read(self, candidates: list[Entry]) -> tuple[Entry, bytes] | None:
        """Give the nearest plane that exists, as a JPEG."""
        for entry in candidates:
            try:
                image = self._image(entry)
                for copy in candidates:
                    if copy is not entry and copy.frame == entry.frame:
                        self._compare(entry, image, copy)
            except AbsentError:
                continue
            return entry, image
        return None

    def close(self) -> None:
        self._context.handles.close_all()

    def _compare(self, entry: Entry, image: bytes, copy: Entry) -> None:
        same_time = not copy.timed or abs((copy.hours or 0) - (entry.hours or 0)) < 0.01
        if not same_time or with_end_marker(self._image(copy)) != with_end_marker(image):
            raise InputError(f"{' and '.join(sorted((entry.origin, copy.origin)))}: {RIVALS}.")

    def _image(self, entry: Entry) -> bytes:
        try:
            data = entry.read()
        except TryLaterError:  # Only now, since retrying costs more than a read does.
            time.sleep(0.2)
            data = _RETRYING(entry.read)
        return as_jpeg(data, self._context.settings.bit_depth)

    def _pack(self, entries: list[Entry]) -> None:
        by_dish: dict[str, list[Entry]] = {}
        for entry in entries:
            by_dish.setdefault(entry.frame.dish_id, []).append(entry)
        for dish_id, own in by_dish.items():
            self.dishes.setdefault(dish_id, Dish(dish_id)).extend(own)

    def _count(self, problem: Problem) -> None:
        key = problem.reference, problem.cause, problem.path if problem.loses_frames else None
        first, count = self.problems.get(key, (problem, 0))
        self.problems[key] = first, count + 1
