"""Frames in, table rows out."""

from collections.abc import Sequence

import numpy as np

from embryostream.inference.encoder import EMBEDDING_WIDTH, ENCODER, Encoder
from embryostream.inference.preprocess import PREPROCESSING
from embryostream.schemas.messages import SIMULATION_MARK, Frame
from embryostream.storage.frame_table import FrameTable, digest_of, frame_table

EMBEDDING = f"{ENCODER}_{PREPROCESSING}".replace(".", "-")
"""Names what an embedding depends on. The archive files embeddings under it."""


def no_frames() -> FrameTable:
    return frame_table(0, EMBEDDING_WIDTH)


def describe(frames: Sequence[Frame]) -> FrameTable:
    """Fill in what is known of frames without looking at their pixels."""
    table = frame_table(len(frames), EMBEDDING_WIDTH)
    for name in ("well", "run", "plane", "order"):
        table[name] = [getattr(frame, name) for frame in frames]
    table["digest"] = [digest_of(frame.image) for frame in frames]
    table["hours"] = [np.nan if frame.hours is None else frame.hours for frame in frames]
    table["taken_at"] = [f.taken_at.timestamp() if f.taken_at else np.nan for f in frames]
    table["simulated"] = [SIMULATION_MARK in frame.image[:256] for frame in frames]
    return table


def embed(encoder: Encoder, frames: Sequence[Frame]) -> FrameTable:
    table = describe(frames)
    if frames:
        embedded = encoder.embed([frame.image for frame in frames])
        table["quality"] = embedded.quality
        table["vector"] = embedded.vectors
        table["box"] = [(v.left, v.top, v.side) if v else (0, 0, 0) for v in embedded.views]
    return table
