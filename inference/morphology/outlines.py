"""Outlines: x and y of a centre, then RAYS distances, all in shares of the frame's central square.

An absent outline is all zeros.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embryostream.storage.frame_table import OUTLINE_KINDS, RAYS

Outlines = NDArray[Any]
MASK_KINDS = 3
"""The zona's segmentation, the blastomeres and the pronuclei."""
POINTS = 3 * RAYS


def square_in(height: int, width: int) -> tuple[int, int, int]:
    """Give left, top and side of a frame's central square. An outline may lie beyond it."""
    side = min(height, width)
    return (width - side) // 2, (height - side) // 2, side


def directions(count: int) -> NDArray[np.float32]:
    angles = np.arange(count) * math.tau / count
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)


def radii(outlines: Outlines) -> NDArray[np.float64]:
    """Give the radius of a circle of the same area."""
    found: NDArray[np.float64] = np.sqrt(np.square(outlines[..., 2:], dtype=float).mean(-1))
    return found


def polygons(outlines: Outlines) -> NDArray[np.float64]:
    """Give smooth closed curves, as [outline, point, x and y]."""
    rays = (outlines[:, 2:] @ smoothing()).clip(min=0)
    points: NDArray[np.float64] = outlines[:, None, :2] + rays[..., None] * directions(POINTS)
    return points


def in_pixels(sight: np.void) -> list[tuple[str, list[list[float]]]]:
    """Give the kind and the polygon of each outline in a frame, in the frame's own pixels."""
    left, top, side = square_in(*sight["shape"].tolist())
    curves = (polygons(sight["outlines"]) * side + (left, top)).round(1).tolist()
    found = zip(OUTLINE_KINDS, curves, radii(sight["outlines"]), strict=True)
    return [(kind, curve) for kind, curve, radius in found if radius]


@cache
def smoothing() -> NDArray[np.float64]:
    """Interpolate round the circle, by padding the spectrum."""
    return np.fft.irfft(np.fft.rfft(np.eye(RAYS))[:, :-1], POINTS) * (POINTS / RAYS)
