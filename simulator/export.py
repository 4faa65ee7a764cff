"""Write simulated cycles to a folder, as an incubator would."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import cv2

from embryostream.schemas.errors import InputError
from embryostream.simulator.cohort import FAULTS, INTERVAL, WARMED_SHARE, Dish, Embryo, draw_cohort
from embryostream.simulator.render import SIZES, render_jpeg, render_masks
from embryostream.simulator.tables import write_tables

# Starting a process costs about as much as drawing this many frames.
_FRAMES_PER_PROCESS = 300


def write_export(
    out: Path,
    *,
    cycles: int,
    seed: int,
    interval: timedelta = INTERVAL,
    until_hours: float | None = None,
    size: int | None = None,
    warmed_share: float = WARMED_SHARE,
    faults: float = FAULTS,
    masks: bool = False,
    other_optics: float = 0,
    progress: Callable[[int, int], None] | None = None,
    processes: int | None = None,
) -> None:
    """Write frames, records, outcomes and truth. `progress` is told frames done and due.

    The work is spread over spawned processes, one per core unless `processes` says otherwise,
    so a calling script needs the usual `if __name__ == "__main__"` guard.
    """
    if size is not None and size not in SIZES:
        raise InputError(f"Cannot draw {size} px frames: give {SIZES[0]} to {SIZES[-1]}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is in use, and two exports would mix: name a new or empty folder.")
    cohort = draw_cohort(
        cycles,
        seed,
        interval=interval,
        warmed_share=warmed_share,
        faults=faults,
        other_optics=other_optics,
    )
    dishes = [dish for cycle in cohort for dish in cycle.dishes]
    total = sum(len(dish.embryos) * len(dish.runs(until_hours)) for dish in dishes)
    if not total:
        raise InputError(f"No frame is taken within {until_hours} h: allow more hours.")
    write_tables(out, cohort, until_hours)

    wells = [replace(dish, embryos=(embryo,)) for dish in dishes for embryo in dish.embryos]
    write = partial(_write_dish, out, until_hours=until_hours, size=size, masks=masks)
    processes = processes or min(_cores(), 1 + total // _FRAMES_PER_PROCESS)
    done = 0
    for written in _spread(write, wells, processes):
        done += written
        if progress:
            progress(done, total)


def frame_path(out: Path, dish: Dish, embryo: Embryo, run: int) -> Path:
    return out / "frames" / dish.dish_id / f"{dish.dish_id}_WELL{embryo.well:02d}_RUN{run}.jpeg"


def write_run(out: Path, dish: Dish, run: int, size: int | None = None) -> list[Path]:
    """Image every well of a dish once."""
    paths = [frame_path(out, dish, embryo, run) for embryo in dish.embryos]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    for embryo, path in zip(dish.embryos, paths, strict=True):
        path.write_bytes(render_jpeg(embryo, dish.hours(run), size))
    return paths


def _write_masks(out: Path, dish: Dish, run: int, size: int | None) -> None:
    folder = out / "truth" / "masks" / dish.dish_id
    folder.mkdir(parents=True, exist_ok=True)
    for embryo in dish.embryos:
        stem = frame_path(out, dish, embryo, run).stem
        for name, mask in render_masks(embryo, dish.hours(run), size)._asdict().items():
            (folder / f"{stem}_{name}.png").write_bytes(cv2.imencode(".png", mask)[1].tobytes())


def _write_dish(
    out: Path, dish: Dish, *, until_hours: float | None, size: int | None, masks: bool
) -> int:
    written = 0
    for run in dish.runs(until_hours):
        written += len(write_run(out, dish, run, size))
        if masks:
            _write_masks(out, dish, run, size)
    return written


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _use_one_thread() -> None:
    cv2.setNumThreads(1)


def _spread(write: Callable[[Dish], int], dishes: Sequence[Dish], processes: int) -> Iterator[int]:
    if processes == 1:
        yield from map(write, dishes)
        return
    # Forking a process whose OpenCV or PyTorch threads have started can deadlock.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _use_one_thread)
    try:
        yield from pool.map(write, dishes)
    finally:
        pool.shutdown(cancel_futures=True)
