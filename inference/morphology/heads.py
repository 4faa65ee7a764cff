"""The sizes of the two networks, and what each says of a picture."""

from typing import NamedTuple

from embryostream.schemas.morphology import MOST_PRONUCLEI, STAGES
from embryostream.storage.frame_table import RAYS

STRIDE = 4
"""Pixels to a cell of the maps."""
TYPICAL_RADIUS = 6.4
"""Distances are given as the logarithm of their ratio to this many cells."""
CLEAR, BLURRED, OBSCURED = range(3)


class Layout(NamedTuple):
    """A map of instances has their centres, the centres' offsets in x and y, and distances."""

    widths: tuple[int, ...]
    blocks: tuple[int, ...]
    decoder_widths: tuple[int, ...]
    hidden_width: int
    maps: dict[str, int]
    numbers: dict[str, int]


MORPHOLOGY = Layout(
    widths=(24, 40, 80, 128, 192),
    blocks=(1, 2, 2, 2),
    decoder_widths=(96, 64, 40),
    hidden_width=256,
    maps={"zona": 4, "cells": 3 + RAYS, "pronuclei": 3 + 1},
    numbers={
        "stage": len(STAGES),
        "clarity": 3,
        "pronucleus_count": MOST_PRONUCLEI + 1,
        "expansion": 3,  # a cavity has begun, the blastocyst is full, it has expanded
        "fragmentation": 1,
        "grades": 2,  # of the inner cell mass and the trophectoderm
    },
)
FINDER = Layout(
    widths=(16, 16, 32, 48, 64),
    blocks=(0, 1, 1, 1),
    decoder_widths=(48, 32, 16),
    hidden_width=64,
    maps={"zona": 4, "embryos": 3 + 1},
    numbers={"empty_well": 1, "blurred": 1},
)

WHOLE_SIDE, NEAR_SIDE = 160, 96
"""The finder looks at the whole frame, and then again at the likeliest place in it."""
NEAR_MARGIN = 1.7
"""The second look's side, over the embryo's extent."""
