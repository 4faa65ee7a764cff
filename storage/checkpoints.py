"""A cycle's frames and the mark of how far its results are confirmed.

A checkpoint holds only the frames that its parents lack. Parents of like size merge, as the digits
of a binary counter carry, so loading takes about log2(frames) reads and storage stays n log n.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from embryostream.schemas.errors import DamagedObjectError
from embryostream.schemas.messages import Revision
from embryostream.schemas.records import Frozen
from embryostream.storage.archive import Archive
from embryostream.storage.frame_table import FrameTable
from embryostream.storage.keys import cycle_folder

BatchId = tuple[str, str]
"""A dish and the name of one of its batches."""


class Confirmed(Frozen):
    """The changes and bundle whose results the broker has confirmed."""

    encoder: str
    model: str
    changes: int
    rescoring_changes: int
    corrections: int
    mark_hours: tuple[float, ...]
    finished: bool
    known_order: tuple[str, ...]
    """The order that staff were last told of, or that needed no telling."""


class _Head(Frozen):
    version: Literal[1] = 1
    confirmed: Confirmed
    parents: tuple[str, ...]
    dishes: tuple[str, ...]
    batches: tuple[BatchId, ...]


@dataclass(frozen=True)
class _Segment:
    name: str
    rows: int
    batches: tuple[BatchId, ...]


class CycleFrames:
    """The frames of a cycle's present dishes. Rows are only ever appended."""

    def __init__(self, dishes: list[str], empty: FrameTable) -> None:
        self.dishes = dishes
        self.table = empty
        self.dish: NDArray[np.intp] = np.zeros(0, np.intp)
        """For each row, its position in `dishes`."""
        self.batches: set[BatchId] = set()
        self.unsaved: list[BatchId] = []
        self._segments: list[_Segment] = []

    def add(self, batches: dict[BatchId, FrameTable]) -> None:
        owners = [np.full(len(rows), self.dishes.index(key[0])) for key, rows in batches.items()]
        self._append(list(batches.values()), owners)
        self.batches.update(batches)
        self.unsaved.extend(batches)

    def restore(self, archive: Archive, cycle_id: str, encoder: str) -> Confirmed | None:
        """Load the newest checkpoint, leaving out dishes that have since moved away."""
        name = archive.newest_checkpoint(cycle_id)
        if name is None:
            return None
        newest = _read(archive, cycle_id, name)
        head = newest[0]
        if head.confirmed.encoder != encoder:
            return None
        parts = [*(_read(archive, cycle_id, parent) for parent in head.parents), newest]
        tables, owners = [], []
        for part_name, (part, table, dish) in zip([*head.parents, name], parts, strict=True):
            positions = [self.dishes.index(d) if d in self.dishes else -1 for d in part.dishes]
            owner = np.array(positions, np.intp)[dish]
            tables.append(table[owner >= 0])
            owners.append(owner[owner >= 0])
            batches = tuple(batch for batch in part.batches if batch[0] in self.dishes)
            self._segments.append(_Segment(part_name, len(owners[-1]), batches))
            self.batches.update(batches)
        self._append(tables, owners)
        return head.confirmed

    def save(
        self,
        archive: Archive,
        cycle_id: str,
        revision: Revision,
        confirmed: Confirmed,
        alone: bool = False,
    ) -> str:
        """With `alone`, the checkpoint has no parents."""
        rows = len(self.table) - sum(segment.rows for segment in self._segments)
        batches = tuple(self.unsaved)
        while self._segments and (alone or self._segments[-1].rows < 2 * max(rows, 1)):
            merged = self._segments.pop()
            rows, batches = rows + merged.rows, merged.batches + batches
        parents = tuple(segment.name for segment in self._segments)
        head = _Head(
            confirmed=confirmed, parents=parents, dishes=tuple(self.dishes), batches=batches
        )
        start = len(self.table) - rows
        buffer = io.BytesIO()
        np.savez(
            buffer,
            head=np.frombuffer(head.model_dump_json().encode(), np.uint8),
            table=self.table[start:],
            dish=self.dish[start:].astype("<u2"),
        )
        name = archive.put_checkpoint(cycle_id, (*revision, len(self.batches)), buffer.getvalue())
        self._segments.append(_Segment(name, rows, batches))
        self.unsaved = []
        return name

    def _append(self, tables: list[FrameTable], owners: list[NDArray[np.intp]]) -> None:
        # As opaque records, rows are copied whole instead of field by field.
        opaque = np.dtype((np.void, self.table.itemsize))
        joined = np.concatenate([table.view(opaque) for table in (self.table, *tables)])
        self.table = joined.view(self.table.dtype)
        self.dish = np.concatenate([self.dish, *owners])


def finished_with(archive: Archive, cycle_id: str) -> str | None:
    """If the cycle was finished at its last checkpoint, name the encoder that it then had."""
    name = archive.newest_checkpoint(cycle_id)
    with suppress(DamagedObjectError):  # Whoever loads the checkpoint reports that.
        if name and (confirmed := _read(archive, cycle_id, name)[0].confirmed).finished:
            return confirmed.encoder
    return None


def in_few_reads(
    archive: Archive, dish_id: str, encoder: str
) -> tuple[list[FrameTable], list[str]]:
    """Give the dish's rows that a checkpoint holds, and the names of its other batches.

    A live dish has a batch for each run, and so hundreds.
    """
    names, tables = set(archive.batches(dish_id, encoder)), []
    cycle_id = archive.facts(dish_id).cycle_id
    if names and (newest := archive.newest_checkpoint(cycle_id)):
        with suppress(DamagedObjectError):
            last = _read(archive, cycle_id, newest)
            parents = (_read(archive, cycle_id, parent) for parent in last[0].parents)
            for head, table, dish in chain([last], parents):
                held = {name for owner, name in head.batches if owner == dish_id}
                if held and held <= names:
                    tables.append(table[dish == head.dishes.index(dish_id)])
                    names -= held
    return tables, sorted(names)


def rewrite_without(archive: Archive, cycle_id: str, left_out: Callable[[str], bool]) -> None:
    """If any checkpoint holds such a dish, put one that does not in the place of them all."""
    names = archive.checkpoints(cycle_id)
    with suppress(DamagedObjectError):  # Then they all go, and the batches rebuild the cycle.
        heads = [_read(archive, cycle_id, name)[0] for name in names]
        if not any(left_out(dish) for head in heads for dish in head.dishes):
            return
        newest, table, _ = _read(archive, cycle_id, names[0])
        frames = CycleFrames([dish for dish in newest.dishes if not left_out(dish)], table[:0])
        frames.restore(archive, cycle_id, newest.confirmed.encoder)
        order = tuple(e for e in newest.confirmed.known_order if not left_out(e.rpartition("-")[0]))
        confirmed = newest.confirmed.model_copy(update={"known_order": order})
        kept = frames.save(archive, cycle_id, (0,), confirmed, alone=True)
        names = [name for name in names if name != kept]
    for name in names:
        archive.store.delete(f"{cycle_folder(cycle_id)}/checkpoints/{name}")


def _read(archive: Archive, cycle_id: str, name: str) -> tuple[_Head, FrameTable, NDArray[np.intp]]:
    with np.load(io.BytesIO(archive.checkpoint(cycle_id, name)), allow_pickle=False) as arrays:
        return _Head.model_validate_json(arrays["head"].tobytes()), arrays["table"], arrays["dish"]
