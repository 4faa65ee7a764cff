"""Another tool's masks, as outlines and counts that take the place of the network's."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.graph_rows import NO_OUTLINES
from embryostream.inference.morphology.outlines import Outlines, directions, radii, square_in
from embryostream.schemas.morphology import IN_WELL, INSIDE_ZONA, ZONA, Masks
from embryostream.storage.frame_table import CELLS, PRONUCLEI, RAYS, WELL

_STEP = 0.5
"""Along a ray, in pixels."""


def supplied_outlines(masks: Masks) -> Outlines:
    outlines = NO_OUTLINES.copy()
    if masks.zona is not None:
        for index, part in enumerate((IN_WELL, ZONA, INSIDE_ZONA), WELL):
            if (masks.zona == part).any() and (masks.zona < part).any():
                outlines[index] = _outline_of(masks.zona >= part)
    for bits, slots in ((masks.cells, outlines[CELLS]), (masks.pronuclei, outlines[PRONUCLEI])):
        if bits is not None:
            instances = (bits >> bit & 1 for bit in range(len(slots)))
            found = [_outline_of(instance) for instance in instances if instance.any()]
            slots[:] = np.array(found + [np.zeros(2 + RAYS)] * (len(slots) - len(found)))
    return outlines


def count_supplied(sight: np.void, masks: Masks) -> None:
    """Make the stage and the count of pronuclei agree with the outlines that were supplied."""
    present = radii(sight["outlines"]) > 0
    # No cells outlined says only that there are more than eight.
    if masks.cells is not None and (cells := present[CELLS].sum()):
        sight["stage"] = np.arange(len(sight["stage"])) == cells
    if masks.pronuclei is not None:
        counts = np.arange(len(sight["pronucleus_count"]))
        sight["pronucleus_count"] = counts == present[PRONUCLEI].sum()


def _outline_of(mask: NDArray[Any]) -> Outlines:
    """Measure each ray up to where it first leaves, so that debris further out does not count."""
    weights = mask.astype(np.float32)
    moments = cv2.moments(weights)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    lengths = np.arange(_STEP / 2, max(mask.shape), _STEP)
    places = (centre + directions(RAYS)[:, None] * lengths[:, None]).astype(np.float32)
    inside = cv2.remap(weights, places[..., 0], places[..., 1], cv2.INTER_LINEAR)
    rays = np.minimum.accumulate(inside, axis=1).sum(1) * _STEP
    left, top, side = square_in(*mask.shape)
    return np.asarray(np.append(centre + 0.5 - (left, top), rays) / side)
