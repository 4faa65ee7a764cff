"""An EmbryoScope's own `.pdb`: a SQLite file for each dish, which it may still be adding to."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from embryostream.ingest.sources import clock
from embryostream.ingest.sources.base import Context, Reader
from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import DishNote, Entry, Finding, Problem, UnreadableError
from embryostream.ingest.sources.names import dish_in
from embryostream.ingest.sources.pdb_file import ROW, PdbFile, Rows, opened
from embryostream.schemas.identifiers import FrameId, nearness
from embryostream.schemas.records import Record

_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - the instrument's wall clock has no zone
_PLAUSIBLE_DAYS = 36_526, 73_051
"""The years 2000 to 2099."""
_BEFORE_ANY_ROW = -(2**63)


class _Listed(NamedTuple):
    stamp: str
    fertilised: datetime | None
    rows: Rows
    times: NDArray[np.float64]
    """Each row's hours and Unix time, or NaN."""
    doubted: frozenset[int]
    """The wells with times that were not believed."""


_NOTHING = _Listed("", None, np.zeros(0, ROW), np.zeros((0, 2)), frozenset())


@dataclass(slots=True)
class _Image:
    """Reads one row. A `partial` would take three times the memory, for every frame."""

    open: Callable[[], PdbFile]
    row_id: int
    well: int
    run: int
    size: int

    def __call__(self) -> bytes:
        return self.open().image(self.row_id, self.well, self.run, self.size)


class Pdb(Reader):
    suffixes = (".pdb",)
    holds_many = grows = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._listed: LRUCache[str, _Listed] = LRUCache(64)

    def stamp(self, file: File) -> str:
        log = file.find(f"{file.path}-wal")
        return f"{file.stamp()} {log.stamp() if log else ''}"

    def read(self, file: File) -> Iterator[Finding]:
        """Asked again about a file that has grown, give only what is new or newly timed."""
        settings, stamp = self.context.settings, self.stamp(file)
        dish_id = dish_in((*file.folders, file.name), settings)
        pdb = self._open(file, stamp)
        fertilised, fault = _fertilisation(pdb.fertilisation_values(), settings.timezone)
        before = self._listed.pop(file.path, _NOTHING)
        rows, old, damage = _rows(pdb, before, stamp)
        timed = before if old and fertilised == before.fertilised else _NOTHING
        times, doubted = _times(rows, timed, fertilised, settings.timezone)

        if len(rows):
            record = Record(inseminated_at=fertilised) if fertilised else None
            yield DishNote(dish_id=dish_id, record=record)
            for cause in filter(None, (fault, clock.DOUBTED if doubted else None)):
                yield Problem(dish_id, cause, file.path)
        due, reopen = np.ones(len(rows), bool), partial(self._open, file, stamp)
        due[:old] = ~np.isclose(times[:old], before.times[:old], 0, 0, equal_nan=True).all(1)
        chosen = _newest_of_each_frame(rows, due)
        # A watched file changes with every run, though its earlier rows do not.
        finished = "" if settings.watch else f" {stamp}"
        for row, (hours, seconds) in zip(rows[chosen], times[chosen], strict=True):
            row_id, well, run, plane, days, size = row.item()
            yield Entry(
                FrameId(dish_id, well, run, plane),
                file.path,
                f"{row_id}:{days}:{size}{finished}",
                _Image(reopen, row_id, well, run, size),
                None if math.isnan(hours) else float(hours),
                None if math.isnan(seconds) else datetime.fromtimestamp(seconds, UTC),
            )
        if damage:
            raise damage
        if settings.watch:
            self._listed[file.path] = _Listed(stamp, fertilised, rows, times, doubted)

    def _open(self, file: File, stamp: str) -> PdbFile:
        return self.context.handles.get((file.path, stamp), partial(opened, file))


def _rows(pdb: PdbFile, before: _Listed, stamp: str) -> tuple[Rows, int, UnreadableError | None]:
    """Give all rows up to any damage, how many of them were listed before, and the damage."""
    if len(before.rows):
        with suppress(UnreadableError):
            tail = np.concatenate(
                [before.rows[:0], *pdb.rows_after(int(before.rows["id"][-1]) - 1)]
            )
            # A file that has changed without growing was edited or replaced.
            if tail[:1].tolist() == before.rows[-1:].tolist() and (
                len(tail) > 1 or stamp == before.stamp
            ):
                return np.concatenate([before.rows, tail[1:]]), len(before.rows), None
    parts = [np.zeros(0, ROW)]
    try:
        parts.extend(pdb.rows_after(_BEFORE_ANY_ROW))
    except UnreadableError as damage:
        return np.concatenate(parts), 0, damage
    return np.concatenate(parts), 0, None


def _newest_of_each_frame(rows: Rows, due: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Give the indices of the due rows that no later row replaces, in order of frame."""
    # A row that replaces a due one is due too: it is newer, and of the same run.
    indices = np.flatnonzero(due)[::-1]
    own = rows[indices]
    places = (own["well"].astype(np.int64) << 40) + (own["run"].astype(np.int64) << 16)
    return indices[np.unique(places + own["plane"], return_index=True)[1]]


def _wall_time(days: float) -> datetime | None:
    plausible = _PLAUSIBLE_DAYS[0] <= days < _PLAUSIBLE_DAYS[1]
    return _EPOCH + timedelta(milliseconds=round(days * 86_400_000)) if plausible else None


def _fertilisation(values: list[str], zone: tzinfo | None) -> tuple[datetime | None, str | None]:
    """Give time zero, or else why it is unknown."""
    walls = set()
    for value in values:
        with suppress(ValueError):
            walls.add(_wall_time(float(value.strip("\0").replace(",", "."))))
    moments = [moment for wall in filter(None, walls) for moment in clock.instants(wall, zone)]
    remedy = "give inseminated_at in --records"
    if not moments:
        return None, f"it holds no fertilisation time: {remedy}"
    if max(moments) - min(moments) > timedelta(minutes=1):
        return None, f"its fertilisation time could be either of two: {remedy}"
    return min(moments), None


def _times(
    rows: Rows, before: _Listed, fertilised: datetime | None, zone: tzinfo | None
) -> tuple[NDArray[np.float64], frozenset[int]]:
    """Time the wells that have gained rows. The others stay as they were."""
    times = np.concatenate([before.times, np.zeros((len(rows) - len(before.rows), 2))])
    wells = set(rows["well"][len(before.rows) :].tolist())
    doubted = set(before.doubted - wells)
    for well in wells:
        own = np.flatnonzero(rows["well"] == well)
        times[own], in_doubt = _times_of_well(rows[own], fertilised, zone)
        doubted |= {well} if in_doubt else set()
    return times, frozenset(doubted)


def _times_of_well(
    rows: Rows, fertilised: datetime | None, zone: tzinfo | None
) -> tuple[NDArray[np.float64], bool]:
    """Time each run by its plane nearest the centre. Also say if any time was not believed."""
    runs, run_of = np.unique(rows["run"], return_inverse=True)
    best_first = np.lexsort((-rows["id"], nearness(rows["plane"]), run_of))
    days = rows["days"][best_first[np.searchsorted(run_of[best_first], np.arange(len(runs)))]]
    walls = dict(zip(runs.tolist(), map(_wall_time, days.tolist()), strict=True))
    moments = clock.in_run_order({run: wall for run, wall in walls.items() if wall}, zone)
    hours = _hours_since(fertilised, moments)
    # If time zero is missing or mistyped, a record can still place moments that run steadily.
    placed = hours or _hours_since(next(iter(moments.values()), None), moments)
    times = [(hours.get(run), moments[run].timestamp() if run in placed else None) for run in walls]
    believed = hours if fertilised else placed
    return np.array(times, np.float64)[run_of], len(believed) < len(runs)


def _hours_since(start: datetime | None, moments: dict[int, datetime]) -> dict[int, float]:
    if start is None:
        return {}
    return clock.believable({run: clock.hours_between(start, at) for run, at in moments.items()})
