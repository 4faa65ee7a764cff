"""Embedded frames as a NumPy table: a row per version of a frame."""

import hashlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

FrameTable = NDArray[np.void]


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
        ("vector", "<f2", width),
    ]
    return np.zeros(rows, columns)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def table_to_bytes(table: FrameTable) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, table, allow_pickle=False)
    return buffer.getvalue()


def table_from_bytes(data: bytes) -> FrameTable:
    table: FrameTable = np.load(io.BytesIO(data), allow_pickle=False)
    return table
