"""The pictures that the blastocyst network learns from, and the paper's augmentation of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from embryostream.inference.culture_time import Hours
from embryostream.inference.encoder import Encoder
from embryostream.inference.graph_rows import Picture
from embryostream.inference.views import MID_GREY, PAPER
from embryostream.schemas.quality import Quality
from embryostream.schemas.records import MAX_HOURS
from embryostream.training.cohort import Cohort

FIRST_HOUR, LAST_HOUR = 105.0, 125.0
EARLIEST_STILL = 96.0
"""An embryo photographed only once counts from this hour on."""
PICTURES_PER_EMBRYO = 6
MOST_PICTURES = 40_000
"""Two gigabytes. A larger cohort keeps fewer of each embryo."""
EMBRYOS_AT_OTHER_HOURS = 1000

MOST_SHIFT, MOST_SCALING = 0.06, 0.1
DROPPED_SHARE = 0.02, 0.05
DROPOUT_CELLS = 28
"""Along a side, so that a dropped patch is 8 pixels wide."""


class Stills(NamedTuple):
    """One embryo's crops, in time order."""

    hours: Hours
    pictures: Sequence[Picture]
    at_other_hours: Sequence[Picture] = ()
    """Not learned from. They keep a young embryo from being called unfamiliar."""


def read_stills(
    cohort: Cohort, encoder: Encoder, progress: Callable[[int, int], None] = lambda done, of: None
) -> dict[str, Stills]:
    """Give the crops of each embryo that was seen within the hours. The encoder is PIXELS."""
    embryos, rng = len(cohort.examples), np.random.default_rng(0)
    each = int(np.clip(MOST_PICTURES // max(embryos, 1), 1, PICTURES_PER_EMBRYO))
    found = {}
    for done, (example, hours, jpegs) in enumerate(cohort.images(cohort.examples, 0, MAX_HOURS)):
        progress(done, embryos)
        within = (hours >= FIRST_HOUR) & (hours <= LAST_HOUR)
        within |= len(hours) == 1 and hours[0] >= EARLIEST_STILL
        chosen = _spread(np.flatnonzero(within), each, rng)
        wants_others = rng.random() * embryos < EMBRYOS_AT_OTHER_HOURS
        others = _spread(np.flatnonzero(~within), 3, rng) if wants_others else []
        frames = [*chosen, *others]
        table = encoder.embed([jpegs[frame] for frame in frames])
        crops = table["vector"].astype(np.uint8).reshape(-1, PAPER.side, PAPER.side)
        good = {frames[row]: crops[row] for row in np.flatnonzero(table["quality"] == Quality.GOOD)}
        if kept := [frame for frame in chosen if frame in good]:
            rest = [good[frame] for frame in others if frame in good]
            found[example.embryo_id] = Stills(hours[kept], [good[frame] for frame in kept], rest)
    return found


def _spread(frames: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """Pick evenly spaced frames from a random start."""
    places = ((np.arange(count) + rng.random()) * len(frames) / count).astype(int)
    return frames[np.unique(places)].tolist() if len(frames) else []


def augmented(picture: Picture, rng: np.random.Generator) -> Picture:
    """Flip, shift, rotate and scale, each half of the time, then paint a few patches black."""
    flip, shift, rotate, scale = rng.random(4) < 0.5
    centre = (PAPER.side - 1) / 2
    matrix = cv2.getRotationMatrix2D(
        (centre, centre),
        rotate * rng.uniform(-180, 180),
        1 + scale * rng.uniform(-MOST_SCALING, MOST_SCALING),
    )
    matrix[:, 2] += shift * rng.uniform(-MOST_SHIFT, MOST_SHIFT, 2) * PAPER.side
    flipped = cv2.flip(picture, int(rng.integers(2))) if flip else picture
    warped = cv2.warpAffine(flipped, matrix, picture.shape, borderValue=(MID_GREY,))
    moved = np.asarray(warped, np.uint8)
    dropped = rng.random((DROPOUT_CELLS, DROPOUT_CELLS)) < rng.uniform(*DROPPED_SHARE)
    side = PAPER.side // DROPOUT_CELLS
    moved[dropped.repeat(side, 0).repeat(side, 1)] = 0
    return moved
