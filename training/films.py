"""A source's cycles as timelines and as pictures, embedding only what has not been."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from embryostream.inference.embedding import Embedding
from embryostream.inference.timeline import Timeline
from embryostream.inference.tokens import frame_vectors
from embryostream.inference.tracks import Indices
from embryostream.schemas.errors import InputError
from embryostream.storage.frame_table import FrameTable, frame_table
from embryostream.training.examples import Vectors
from embryostream.training.sources import Source


class Embeddings(Protocol):
    @property
    def embedding(self) -> Embedding: ...

    def rows(
        self, dish_id: str, described: FrameTable, image: Callable[[int], bytes], turn: int = 0
    ) -> FrameTable: ...

    def recall(self, dish_id: str, edition: str) -> FrameTable | None: ...

    def remember(self, dish_id: str, edition: str, table: FrameTable) -> None: ...


class Films:
    def __init__(self, source: Source, open_embeddings: Callable[[], Embeddings]) -> None:
        """`open_embeddings` is called late and often, so it should remember its answer."""
        self.source, self._embeddings = source, open_embeddings

    def timeline(self, cycle_id: str) -> Timeline:
        dishes = self.source.cycles[cycle_id]
        return self._timeline(cycle_id, [self._table(dish.dish_id) for dish in dishes])

    def glance(self, cycle_id: str) -> Timeline:
        """Give each dish's first frame, not embedded: enough to tell how its hours are known."""
        firsts = (next(self.source.shots(d.dish_id, 1), None) for d in self.source.cycles[cycle_id])
        return self._timeline(cycle_id, [f.table if f else frame_table(0, 0) for f in firsts])

    def images(self, timeline: Timeline, wanted: Sequence[Indices]) -> list[list[bytes]]:
        """Give the JPEGs of each list of table rows."""
        digests = [timeline.table["digest"][rows].tolist() for rows in wanted]
        found = self._images(timeline, {digest for some in digests for digest in some})
        return [[found[digest] for digest in some] for some in digests]

    def turned(
        self, timeline: Timeline, wanted: Sequence[Indices], turns: int
    ) -> list[tuple[Vectors, ...]]:
        """Embed each list of table rows again, flipped and rotated in this many ways."""
        if not (turns and wanted):
            return [()] * len(wanted)
        kept, rows = self._embeddings(), np.concatenate(wanted)
        found: dict[bytes, bytes] = {}

        def images_of(part: FrameTable) -> Callable[[int], bytes]:
            def image(index: int) -> bytes:
                if not found:  # The source is read again only if some row is not yet kept.
                    found.update(self._images(timeline, timeline.table["digest"][rows].tolist()))
                return found[part["digest"][index]]

            return image

        tables = [timeline.table.copy() for _ in range(turns)]
        for index, dish in enumerate(timeline.dishes):
            own = rows[timeline.owner[rows] == index]
            part = timeline.table[own]
            for turn, table in enumerate(tables, 1):
                table[own] = kept.rows(dish.dish_id, part, images_of(part), turn)
        masks = kept.embedding.masks
        return [tuple(frame_vectors(table, some, masks) for table in tables) for some in wanted]

    def _table(self, dish_id: str) -> FrameTable:
        """A cohort has a million images, so those of a dish that has not changed are not read."""
        kept, edition = self._embeddings(), self.source.edition(dish_id)
        if edition and (table := kept.recall(dish_id, edition.name)) is not None:
            return table
        parts = (kept.rows(dish_id, *shots) for shots in self.source.shots(dish_id))
        table = np.concatenate([kept.embedding.table(), *parts])
        # A frame that could not be read is tried again, and warned of again, every time.
        if edition and len(table) == edition.frames:
            kept.remember(dish_id, edition.name, table)
        return table

    def _images(self, timeline: Timeline, digests: Iterable[bytes]) -> dict[bytes, bytes]:
        wanted = set(digests)
        found = {
            digest: shots.image(index)
            for dish in (timeline.dishes if wanted else ())
            for shots in self.source.shots(dish.dish_id)
            for index, digest in enumerate(shots.table["digest"].tolist())
            if digest in wanted
        }
        if len(found) < len(wanted):
            raise InputError(
                f"Some images of {timeline.cycle_id} have changed, or can no longer be read. "
                "Run the command again."
            )
        return found

    def _timeline(self, cycle_id: str, tables: list[FrameTable]) -> Timeline:
        owner = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        return Timeline(cycle_id, self.source.cycles[cycle_id], np.concatenate(tables), owner)
