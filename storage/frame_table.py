"""Embedded frames as a NumPy table: a row per version of a frame."""

import hashlib
import io
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields
from numpy.typing import NDArray

from embryostream.schemas.morphology import MOST_CELLS, MOST_PRONUCLEI, STAGES

FrameTable = NDArray[np.void]

RAYS = 16
"""An outline is a centre and this many distances, clockwise from the right."""
OUTLINE_KINDS = ("well", "zona", "inside", *["cell"] * MOST_CELLS, *["pronucleus"] * MOST_PRONUCLEI)
WELL, OUTER, INSIDE = range(3)
CELLS, PRONUCLEI = slice(3, 3 + MOST_CELLS), slice(3 + MOST_CELLS, None)
SIGHT = np.dtype(
    [
        ("shape", "<u2", 2),  # The frame's height and width.
        ("stage", "<f2", len(STAGES)),  # Chances, as are the next two.
        ("pronucleus_count", "<f2", MOST_PRONUCLEI + 1),
        ("expansion", "<f2", 3),
        ("pronuclear_clarity", "<f2"),
        ("fragmentation", "<f2"),
        ("grades", "<f2", 2),
        ("outlines", "<f2", (len(OUTLINE_KINDS), 2 + RAYS)),
    ]
)
"""What the morphology network saw in one frame alone."""
FROM_PIXELS = "quality", "box", "sight", "vector"
"""The columns that an encoder fills."""
VERSION = "well", "run", "plane", "order", "digest"
_DESCRIBED = [*VERSION, "hours", "taken_at", "simulated", "pack", "offset", "length"]


def frame_table(rows: int, width: int) -> FrameTable:
    columns: list[Any] = [
        ("well", "<u2"),
        ("run", "<u4"),
        ("plane", "<i2"),
        ("order", "<i8"),
        ("digest", "S32"),
        ("hours", "<f8"),  # The instrument's own; NaN if it gives none.
        ("taken_at", "<f8"),  # Unix seconds, or NaN.
        ("quality", "u1"),
        ("simulated", "?"),
        ("box", "<u2", 3),  # Left, top and side of the crop.
        ("pack", "S32"),  # With `offset` and `length`: where the image is.
        ("offset", "<u8"),
        ("length", "<u4"),
        ("sight", SIGHT),
        ("vector", "<f2", (width,)),  # The crop's embedding, the three masks', or both.
    ]
    return np.zeros(rows, columns)


def descriptions(table: FrameTable) -> FrameTable:
    """Leave out what an encoder fills, which is nearly all of a row's bytes."""
    slim: FrameTable = repack_fields(table[_DESCRIBED])
    return slim


def unembedded(slim: FrameTable) -> FrameTable:
    """Make whole rows of `descriptions`."""
    table = frame_table(len(slim), 0)
    table[_DESCRIBED] = slim
    return table


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def table_to_bytes(table: FrameTable) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, table, allow_pickle=False)
    return buffer.getvalue()


def table_from_bytes(data: bytes) -> FrameTable:
    table: FrameTable = np.load(io.BytesIO(data), allow_pickle=False)
    return table
