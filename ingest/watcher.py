"""Notices finished files in a folder. It polls, because network shares send no file events."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from embryostream.ingest.named_frames import (
    OversizedFileError,
    RivalFilesError,
    list_frames,
    read_image,
)
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.identifiers import FrameId
from embryostream.storage.jpeg import is_whole

SHORTEST_PAUSE_SECONDS = 0.1
SCAN_SHARE = 0.2
"""The share of its time that an idle watcher may spend listing a large folder."""


class Arrival(NamedTuple):
    frame: FrameId
    stamp: str
    image: bytes


def stamp_of(paths: Iterable[str | Path]) -> str:
    """Sum up files' sizes and times, so that any write to them shows. Blank if one has gone."""
    try:
        stats = [os.stat(path) for path in paths]  # noqa: PTH116 - paths stay strings, for speed
    except OSError:
        return ""
    return " ".join(sorted(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats))


class FolderWatcher:
    def __init__(
        self,
        root: Path,
        done: dict[FrameId, str],
        settle_seconds: float,
        clock: Callable[[], float],
        refuse: Callable[[str, str], None],
    ) -> None:
        self.dishes: set[str] = set()
        self._root, self._done, self._settle_seconds = root, done, settle_seconds
        self._clock, self._refuse = clock, refuse
        self._queue: deque[tuple[FrameId, list[str]]] = deque()
        self._unfinished: dict[FrameId, tuple[str, float]] = {}
        self._scanned_at, self._pause = 0.0, 0.0
        self._oddities: set[str] = set()
        self._refused: set[FrameId] = set()

    def arrivals(self, limit: int) -> list[Arrival]:
        """Give files that are finished and not yet marked done. Any left unmarked come again."""
        if not self._queue and abs(self._clock() - self._scanned_at) >= self._pause:
            self._scan()
        arrivals: list[Arrival] = []
        while self._queue and len(arrivals) < limit:
            if arrival := self._read(*self._queue.popleft()):
                arrivals.append(arrival)
        return arrivals

    def mark_done(self, arrivals: Iterable[Arrival]) -> None:
        self._done.update((arrival.frame, arrival.stamp) for arrival in arrivals)

    def forget_refusals(self) -> None:
        for frame in self._refused:
            self._done.pop(frame, None)
        self._refused, self._oddities = set(), set()

    def _scan(self) -> None:
        if not self._root.is_dir():
            raise UnavailableError("the watched folder has gone")
        started = self._clock()
        listing = list_frames([self._root])
        self.dishes = {frame.dish_id for frame in listing.frames}
        changed = [
            (frame, paths)
            for frame, paths in listing.frames.items()
            if stamp_of(paths) != self._done.get(frame)
        ]
        changed.sort(key=lambda item: (item[0].run, item[0].well))
        # Names begin with the date, so in a backlog the dishes still in culture go first.
        changed.sort(key=lambda item: item[0].dish_id, reverse=True)
        self._queue.extend(changed)
        self._scanned_at = self._clock()
        self._pause = max(
            SHORTEST_PAUSE_SECONDS, (self._scanned_at - started) * (1 / SCAN_SHARE - 1)
        )

        # Paths can hold patients' names, so these say what was found and not where.
        oddities = {
            f"a folder cannot be read: {error.strerror}"
            for error in listing.unreadable_folders
            if not isinstance(error, FileNotFoundError)
        }
        if listing.other_images:
            oddities.add("some images are not named as frames and are passed over")
        for cause in sorted(oddities - self._oddities):
            self._refuse("the watched folder", cause)
        self._oddities = oddities

    def _read(self, frame: FrameId, paths: list[str]) -> Arrival | None:
        stamp = stamp_of(paths)
        image, cause = b"", None
        try:
            image = read_image(paths)
        except (OversizedFileError, RivalFilesError) as error:
            cause = str(error)
        except OSError as error:
            cause = f"the file cannot be read: {error.strerror}"
        if not stamp or stamp != stamp_of(paths):
            return None
        if (cause or not is_whole(image)) and not self._has_settled(frame, stamp):
            return None
        self._unfinished.pop(frame, None)
        if cause is None:
            return Arrival(frame, stamp, image)
        self._refuse(str(frame), cause)
        self._done[frame] = stamp
        self._refused.add(frame)
        return None

    def _has_settled(self, frame: FrameId, stamp: str) -> bool:
        """A file cut short looks like one being written, until it has stood unchanged a while."""
        seen, since = self._unfinished.get(frame, (None, 0.0))
        if seen != stamp:
            since = self._clock()
            self._unfinished[frame] = stamp, since
        return self._clock() - since >= self._settle_seconds
