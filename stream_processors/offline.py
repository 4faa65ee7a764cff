"""Embed a finished export one cycle at a time, so that memory does not grow with its size."""

from collections.abc import Callable, Container, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.embedding import describe
from embryostream.inference.encoder import Encoder, embed
from embryostream.inference.timeline import Timeline
from embryostream.ingest.export import Export
from embryostream.schemas.changes import DishFacts
from embryostream.schemas.identifiers import FrameId
from embryostream.schemas.morphology import Masks
from embryostream.schemas.quality import Quality
from embryostream.storage.frame_table import (
    FrameTable,
    frame_table,
)
from embryostream.stream_processors.kept_embeddings import FRAMES_PER_CALL, KeptEmbeddings

Progress = Callable[[int, int], None]
MasksOf = Callable[[FrameId], Masks | None]

_FRAMES_BEFORE_A_PAUSE = 0, 128, 2048


class _Reading:
    def __init__(
        self,
        export: Export,
        encoder: Encoder,
        progress: Progress,
        masks: MasksOf | None,
        cache: Path | None = None,
    ) -> None:
        self._export, self._encoder, self._progress, self._masks = export, encoder, progress, masks
        # Kept rows go by the image alone, so none that depends on a supplied mask may join them.
        self._kept = KeptEmbeddings(encoder, cache) if cache and not masks else None
        self._done, self._due = 0, len(export)

    def table(self, dish_id: str, runs: Container[int] | None = None) -> FrameTable:
        frames, tables = self._export.frames(dish_id, runs), [self._encoder.embedding.table()]
        while batch := list(islice(frames, FRAMES_PER_CALL)):
            if self._kept:
                images = [frame.image for frame in batch]
                described = describe(batch, frame_table(len(batch), 0))
                tables.append(self._kept.rows(dish_id, described, images.__getitem__))
            else:
                masks = [self._masks(frame.id) for frame in batch] if self._masks else ()
                tables.append(embed(self._encoder, batch, masks))
            self._done += len(batch)
            self._progress(self._done, self._due)
        return np.concatenate(tables)


def timelines(
    export: Export,
    encoder: Encoder,
    progress: Progress,
    cache: Path | None = None,
    masks: MasksOf | None = None,
) -> Iterator[Timeline]:
    reading = _Reading(export, encoder, progress, masks, cache)
    for cycle_id, dishes in sorted(export.cycles.items()):
        yield timeline_of(cycle_id, dishes, [reading.table(dish.dish_id) for dish in dishes])


def growing_timelines(
    export: Export, encoder: Encoder, progress: Progress, masks: MasksOf | None = None
) -> Iterator[tuple[Timeline, NDArray[np.bool_]]]:
    """Give each cycle a few times as it is read, with the frames whose rows are newly final.

    A row depends on every frame's time, but on no later image. So the frames still to be read
    stand in the timeline with their times alone.
    """
    reading = _Reading(export, encoder, progress, masks)
    for cycle_id, dishes in sorted(export.cycles.items()):
        listed = [export.listed(dish.dish_id) for dish in dishes]
        tables = [describe(frames, encoder.embedding.table(len(frames))) for frames in listed]
        for table in tables:
            table["quality"] = Quality.NOT_EXAMINED
        plan, reached = timeline_of(cycle_id, dishes, tables), -np.inf
        for hour in _pauses(plan):
            due = _between(plan, reached, hour)
            for index, (dish, table) in enumerate(zip(dishes, tables, strict=True)):
                runs = plan.run[due & (plan.dish == index)]
                read = reading.table(dish.dish_id, set(runs.tolist()))
                tables[index] = np.concatenate([table[~np.isin(table["run"], runs)], read])
            timeline = timeline_of(cycle_id, dishes, tables)
            yield timeline, _between(plan, reached, hour, of=timeline)
            reached = hour


def _pauses(plan: Timeline) -> list[float]:
    """With a time in doubt, a later frame that turns out unreadable could change every row."""
    hours = np.sort(plan.round_hours)
    sure = not plan.doubt and np.isfinite(hours).all()
    early = {hours[count] for count in _FRAMES_BEFORE_A_PAUSE if sure and 2 * count < len(hours)}
    return [*sorted(early), np.inf]


def _between(
    plan: Timeline, after: float, until: float, of: Timeline | None = None
) -> NDArray[np.bool_]:
    """Choose whole runs by their planned hours, which a frame that is left out could move."""
    planned = ~(plan.round_hours <= after) & ~(plan.round_hours > until)
    timeline = of or plan
    return np.isin(timeline.dish << 32 | timeline.run, (plan.dish << 32 | plan.run)[planned])


def timeline_of(cycle_id: str, dishes: list[DishFacts], tables: list[FrameTable]) -> Timeline:
    owner = np.repeat(np.arange(len(dishes)), [len(table) for table in tables])
    return Timeline(cycle_id, dishes, np.concatenate(tables), owner)
