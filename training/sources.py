"""An export and a live archive, read alike. Neither is ever written to."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from embryostream.inference.embedding import describe
from embryostream.ingest.export import Edition, Export
from embryostream.schemas.changes import DishFacts
from embryostream.schemas.identifiers import embryo_name
from embryostream.schemas.quality import Quality
from embryostream.schemas.records import Record
from embryostream.storage.archive import VIEWER, Archive
from embryostream.storage.checkpoints import in_few_reads
from embryostream.storage.frame_table import (
    VERSION,
    FrameTable,
    descriptions,
    frame_table,
    unembedded,
)

FRAMES_PER_BATCH = 128


class Shots(NamedTuple):
    """Frames as rows without vectors, and a way to each one's JPEG."""

    table: FrameTable
    image: Callable[[int], bytes]


class Source(Protocol):
    cycles: dict[str, list[DishFacts]]

    def embryos(self) -> set[str]:
        """Name every well that has frames, but none that only took in a moved embryo."""

    def shots(self, dish_id: str, size: int = FRAMES_PER_BATCH) -> Iterator[Shots]: ...

    def edition(self, dish_id: str) -> Edition | None:
        """Name the dish's frames as they are now, if that can spare reading them."""


class ExportSource:
    def __init__(self, export: Export) -> None:
        self._export, self.cycles = export, export.cycles

    def embryos(self) -> set[str]:
        return self._export.embryos()

    def shots(self, dish_id: str, size: int = FRAMES_PER_BATCH) -> Iterator[Shots]:
        frames = self._export.frames(dish_id)
        while batch := list(islice(frames, size)):
            images = [frame.image for frame in batch]
            yield Shots(describe(batch, frame_table(len(batch), 0)), images.__getitem__)

    def edition(self, dish_id: str) -> Edition | None:
        return self._export.edition(dish_id)


class ArchiveSource:
    def __init__(self, archive: Archive, records: Mapping[str, Record]) -> None:
        """`records` fill what the archive's lack. Its own hold what people have corrected."""
        self._archive = archive
        self._rows = cache(self._read_rows)
        self.cycles: dict[str, list[DishFacts]] = {}
        dishes = {d.dish_id: d for name in archive.cycles() for d in archive.dishes_ever_in(name)}
        for dish_id, facts in sorted(dishes.items()):
            if archive.encoders(dish_id):
                if records:
                    facts.record = _completed(facts.record, records.get(dish_id, Record()))
                self.cycles.setdefault(facts.cycle_id, []).append(facts)

    def embryos(self) -> set[str]:
        return {
            embryo_name(dish.dish_id, well)
            for dishes in self.cycles.values()
            for dish in dishes
            for well in _wells_started_in(dish, self._rows(dish.dish_id))
        }

    def shots(self, dish_id: str, size: int = FRAMES_PER_BATCH) -> Iterator[Shots]:
        rows = self._rows(dish_id)
        for first in range(0, len(rows), size):
            yield self._shots(dish_id, rows[first : first + size])

    def edition(self, dish_id: str) -> None:
        """Its rows already say which image each frame is."""

    def _shots(self, dish_id: str, rows: FrameTable) -> Shots:
        return Shots(unembedded(rows), lambda index: self._archive.image(dish_id, rows[index]))

    def _read_rows(self, dish_id: str) -> FrameTable:
        """Give each version of a frame once, whichever encoders have seen it."""
        archive, parts = self._archive, [descriptions(frame_table(0, 0))]
        for encoder in sorted(set(archive.encoders(dish_id)) - {VIEWER}):
            held, others = in_few_reads(archive, dish_id, encoder)
            for stored in (*held, *(archive.batch(dish_id, name) for name in others)):
                parts.append(descriptions(stored[stored["quality"] != Quality.NOT_EXAMINED]))
        rows = np.concatenate(parts)
        distinct: FrameTable = rows[np.unique(rows[list(VERSION)], return_index=True)[1]]
        return distinct


def _wells_started_in(dish: DishFacts, rows: FrameTable) -> set[int]:
    own = np.ones(len(rows), bool)
    for (well, from_run), embryo_id in dish.moves.items():
        if embryo_id != embryo_name(dish.dish_id, well):
            own &= (rows["well"] != well) | (rows["run"] < from_run)
    return set(rows["well"][own].tolist())


def _completed(stored: Record, given: Record) -> Record:
    known = {name: value for name, value in stored if value is not None}
    extra = tuple(sorted((dict(given.extra) | dict(stored.extra)).items()))
    # People come from the file alone, since the archive's hashes may be under another key.
    people = {"patient_key": given.patient_key, "egg_provider_key": given.egg_provider_key}
    return given.model_copy(update=known | people | {"extra": extra})
