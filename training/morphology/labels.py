"""A lab's frames as lessons, from its sheet of timings, its files of phases and its outlines."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from embryostream.inference.embedding import describe
from embryostream.inference.frame_graph.finding import find
from embryostream.inference.frame_graph.sampling import Frames
from embryostream.inference.frame_graph.verdict import FOUND, SECOND_EMBRYO
from embryostream.inference.graph_rows import Job, batch_of
from embryostream.inference.morphology.network import FinderNetwork
from embryostream.inference.timeline import Timeline
from embryostream.ingest.annotations import read_phases
from embryostream.ingest.export import Export
from embryostream.schemas.changes import DishFacts, statements_by_embryo
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import embryo_name
from embryostream.schemas.locations import Location
from embryostream.schemas.messages import Frame
from embryostream.schemas.morphology import EVENTS, Masks
from embryostream.schemas.settings import Settings
from embryostream.storage.frame_table import frame_table
from embryostream.storage.jpeg import UnreadableImageError, decode_grey
from embryostream.training.morphology.lessons import NOT_LABELLED, Circle, Lesson, lesson

MOST_LESSONS = 20_000
"""About 2.8 GB. Beyond it, frames with only a stage are thinned evenly."""
_PHASE_FILE_PHASES = {"tPB2": 0, "tHB": len(EVENTS)} | {e: n for n, e in enumerate(EVENTS, 1)}


def lessons_by_embryo(
    paths: Sequence[Location], phases: Path | None, settings: Settings, finder: FinderNetwork
) -> dict[str, list[Lesson[NDArray[Any]]]]:
    if not (settings.annotations or settings.interval):
        settings = settings.model_copy(update={"interval": 15})  # Only sheets go by the hour.
    export = Export(paths, settings)
    phase_files = _phase_files(phases) if phases else {}
    stride = 1 + len(export) // MOST_LESSONS
    by_embryo: dict[str, list[Lesson[NDArray[Any]]]] = {}
    for dish in (dish for dishes in export.cycles.values() for dish in dishes):
        for frame, phase in _phases(export, dish, phase_files):
            masks = export.supplied_masks and export.supplied_masks(frame.id)
            wanted = masks or (phase is not None and frame.run % stride == 0)
            if wanted and (found := _found(finder, frame.image)):
                made = _lesson(*found, phase, masks or Masks())
                by_embryo.setdefault(embryo_name(dish.dish_id, frame.well), []).append(made)
    if not by_embryo:
        raise InputError(
            "No frame has a label and one embryo in view. Give --annotations a sheet of timings, "
            "--phases a folder of files named after their embryos, or --outlines a folder of "
            "LabelMe files."
        )
    return by_embryo


@torch.inference_mode()
def _found(finder: FinderNetwork, jpeg: bytes) -> tuple[NDArray[np.uint8], Circle] | None:
    """Give a frame without its text and its embryo's extent, if it shows one embryo."""
    try:
        batch = batch_of([Job(decode_grey(jpeg))])
    except UnreadableImageError:
        return None
    frames = Frames.without_text(torch.from_numpy(batch.pixels), torch.from_numpy(batch.sizes))
    found = find(finder, frames)
    if found.strength < FOUND or found.rival > SECOND_EMBRYO:
        return None
    return frames.pixels[0].byte().numpy(), Circle(*found.extent[0].tolist())


def _lesson(
    picture: NDArray[np.uint8], extent: Circle, phase: int | None, masks: Masks
) -> Lesson[NDArray[Any]]:
    cells = 0 if masks.cells is None else int(masks.cells.max()).bit_length()
    counts = [phase is None or (count > 0) == (phase == 1) for count in range(4)]
    if masks.pronuclei is not None:
        counts = [count == int(masks.pronuclei.max()).bit_length() for count in range(4)]
    stage = cells or NOT_LABELLED
    return lesson(picture, extent, stage, phase=phase, masks=masks, pronucleus_counts=tuple(counts))


def _phase_files(folder: Path) -> dict[str, Path]:
    files = {path.stem.removesuffix("_phases"): path for path in folder.rglob("*.csv")}
    if not files:
        raise InputError(f"{folder}: holds no CSV files of phase,first_run,last_run.")
    return files


def _phases(
    export: Export, dish: DishFacts, files: dict[str, Path]
) -> Iterator[tuple[Frame, int | None]]:
    """Give each frame and its phase, from its embryo's file of runs or else from the sheet."""
    stated, runs = statements_by_embryo([dish]), dict[Path, dict[int, int]]()
    for frame in export.frames(dish.dish_id):
        name, path = embryo_name(dish.dish_id, frame.well), export.path_of(frame.id)
        if file := files.get(name) or files.get(path.parent.name if path else ""):
            if file not in runs:
                runs[file] = {
                    run: _PHASE_FILE_PHASES[phase]
                    for phase, first, last in read_phases(file)
                    for run in range(first, last + 1)
                }
            yield frame, runs[file].get(frame.run)
        else:
            times = {each.name: each.value for each in stated.get(name, ())}
            events = [(at, n) for n, e in enumerate(EVENTS, 1) if (at := times.get(e)) is not None]
            yield frame, _between(events, _hours(dish, frame)) if events else None


def _hours(dish: DishFacts, frame: Frame) -> float:
    table = describe([frame], frame_table(1, 0))
    return float(Timeline(dish.cycle_id, [dish], table, np.zeros(1, np.int64)).hours[0])


def _between(events: list[tuple[float, int]], hours: float) -> int | None:
    """A phase is known only between two events that follow each other."""
    passed = bisect_right(events, hours, key=lambda event: event[0])
    if np.isnan(hours) or passed == len(events):
        return None
    phase = events[passed - 1][1] if passed else 0
    return phase if events[passed][1] == phase + 1 else None
