"""What goes into the frame graph and what comes out of it, in NumPy, for every back end."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from embryostream.storage.frame_table import SIGHT

Picture = NDArray[np.uint8]

LONGEST_SIDE = 2048
"""A larger frame is decoded at half its size, which leaves more than the views can use."""
NOT_SUPPLIED = -1.0
"""In place of an outline that is left to the network."""
SIGHT_PARTS = tuple(name for name in SIGHT.names or () if name != "shape")
NO_OUTLINES = np.full(SIGHT["outlines"].shape, NOT_SUPPLIED, np.float32)


class Job(NamedTuple):
    """One decoded frame."""

    pixels: Picture
    turn: int = 0
    outlines: NDArray[np.float32] = NO_OUTLINES


Lay = Callable[[Sequence[Job], tuple[int, int]], Picture]


def lay_on(canvases: Picture, jobs: Sequence[Job]) -> None:
    for canvas, job in zip(canvases, jobs, strict=True):
        canvas[: job.pixels.shape[0], : job.pixels.shape[1]] = job.pixels


def _lay(jobs: Sequence[Job], canvas: tuple[int, int]) -> Picture:
    lay_on(canvases := np.zeros((len(jobs), *canvas), np.uint8), jobs)
    return canvases


class Batch(NamedTuple):
    """The graph's inputs, under the names that they have in its exported form."""

    pixels: Picture
    sizes: NDArray[np.float32]
    turns: NDArray[np.float32]
    supplied: NDArray[np.float32]


def batch_of(jobs: Sequence[Job], multiple: int = 1, lay: Lay = _lay) -> Batch:
    """Lay frames of any sizes on one canvas, whose sides are a multiple of `multiple`."""
    shapes = np.array([job.pixels.shape for job in jobs])
    rows, columns = (-(-shapes.max(0) // multiple) * multiple).tolist()
    pixels = lay(jobs, (rows, columns))
    turns = np.array([job.turn for job in jobs], np.float32)
    sizes = np.ascontiguousarray(shapes[:, ::-1], np.float32)
    return Batch(pixels, sizes, turns, np.stack([job.outlines for job in jobs]))


def named(rows: NDArray[np.float32]) -> NDArray[np.void]:
    """View the graph's output by the names of a frame table's columns."""
    vector = rows.shape[1] - _layout(0).itemsize // rows.itemsize
    return np.ascontiguousarray(rows).view(_layout(vector))[:, 0]


def row_width(vector_width: int) -> int:
    return _layout(vector_width).itemsize // np.dtype(np.float32).itemsize


@cache
def _layout(vector_width: int) -> np.dtype[Any]:
    sight = [(name, "f4", SIGHT[name].shape) for name in SIGHT_PARTS]
    return np.dtype(
        [("quality", "f4"), ("box", "f4", 3), *sight, ("vector", "f4", (vector_width,))]
    )
