"""What is computed for each frame, and the table rows that hold it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embryostream.inference.backends.weights import EMBEDDING_WIDTH, ENCODER, WEIGHTS_SHA256
from embryostream.inference.morphology.outlines import MASK_KINDS
from embryostream.inference.views import PAPER, TIGHT, View
from embryostream.schemas.messages import SIMULATION_MARK, Frame
from embryostream.storage.frame_table import FrameTable, digest_of, frame_table


class FrameEncoder(NamedTuple):
    """The frozen network that turns a picture into a vector."""

    name: str
    """A timm model, or CNN for a bundle's own blastocyst networks."""
    sha256: str
    width: int


DEIT = FrameEncoder(ENCODER, WEIGHTS_SHA256, EMBEDDING_WIDTH)
CNN = "blastocyst-cnn"
PIXELS = FrameEncoder("pixels", "", PAPER.side**2)
"""No network: the vector is the first paper's view itself, for a network to be trained on."""


class Embedding(NamedTuple):
    """Morphology always, since it finds the embryo; the encoder only on what a bundle reads."""

    morphology_sha256: str
    video: bool
    masks: bool
    encoder: FrameEncoder = DEIT
    view: View = TIGHT

    @property
    def name(self) -> str:
        """Name all that a row depends on. The archive files rows under it."""
        read = "v" * self.video + "m" * self.masks
        encoder = f"_{self.encoder.sha256[:12]}_{read}" if read else ""
        return f"{self.view.preprocessing}_{self.morphology_sha256[:12]}{encoder}"

    @property
    def width(self) -> int:
        return self.encoder.width * (self.video + MASK_KINDS * self.masks)

    def table(self, rows: int = 0) -> FrameTable:
        return frame_table(rows, self.width)


def describe(frames: Sequence[Frame], table: FrameTable) -> FrameTable:
    """Fill in what is known of frames without looking at their pixels."""
    for name in ("well", "run", "plane", "order"):
        table[name] = [getattr(frame, name) for frame in frames]
    table["digest"] = [digest_of(frame.image) for frame in frames]
    table["hours"] = [np.nan if frame.hours is None else frame.hours for frame in frames]
    table["taken_at"] = [f.taken_at.timestamp() if f.taken_at else np.nan for f in frames]
    table["simulated"] = [SIMULATION_MARK in frame.image[:256] for frame in frames]
    return table
