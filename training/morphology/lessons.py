"""A labelled embryo, as the morphology network learns from it."""

from typing import Any, Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.views import TIGHT_MARGIN
from embryostream.schemas.morphology import EVENTS, STAGE_OF_PHASE, STAGES, ZONA, Masks

ROOM = 1.25
"""A lesson's side over the tight view's, to leave room for the finder's errors."""
PICTURE_SIDE = 256
"""Finer than the view, to leave detail for bending."""
MASK_SIDE = 160
NOT_LABELLED = 255
_FIRST_BLASTOCYST_PHASE = EVENTS.index("tSB") + 1
_NO_MASKS = Masks()

Array = TypeVar("Array")


class Lesson(NamedTuple, Generic[Array]):
    """One frame, or a batch. NaN and NOT_LABELLED stand for what nobody said."""

    picture: Array
    zona: Array
    cells: Array  # a bit for each instance
    pronuclei: Array
    outlined: Array  # whether `cells`, and whether `pronuclei`, hold every instance
    stage: Array
    pronucleus_counts: Array  # which counts would be right
    expansion: Array
    measures: Array  # fragmentation from 0 to 3, then both grades from 0 to 1


class Circle(NamedTuple):
    """An embryo's extent, in pixels from the picture's top left corner."""

    x: float
    y: float
    radius: float


def extent_in(zona: NDArray[np.uint8]) -> Circle:
    """Give the smallest circle around the zona and whatever has hatched from it."""
    edges = cv2.findContours(
        (zona >= ZONA).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )[0]
    (x, y), radius = cv2.minEnclosingCircle(np.concatenate(edges))
    return Circle(x + 0.5, y + 0.5, radius + 0.5)


def cut(plane: NDArray[Any], around: Circle, side: int, *, mask: bool = False) -> NDArray[Any]:
    """Cut a lesson's square. The plane's edge goes on beyond it, as in the view."""
    reach = around.radius * TIGHT_MARGIN * ROOM
    finer = 1 if mask else int(np.clip(round(2 * reach / side), 1, 4))
    step = 2 * reach / (side * finer)
    left, top = (centre - reach + step / 2 - 0.5 for centre in around[:2])
    square = cv2.warpAffine(
        plane,
        np.array([[step, 0, left], [0, step, top]]),
        (side * finer,) * 2,
        flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if mask else cv2.INTER_LINEAR),
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA)


def lesson(
    picture: NDArray[np.uint8],
    around: Circle,
    stage: int = NOT_LABELLED,
    *,
    phase: int | None = None,
    masks: Masks = _NO_MASKS,
    pronucleus_counts: tuple[bool, ...] = (True,) * 4,
    measures: tuple[float, float, float] = (np.nan,) * 3,
) -> Lesson[NDArray[Any]]:
    """Take a frame, its masks and where the embryo is. A phase settles the stage."""

    def shrunk(mask: NDArray[np.uint8] | None, blank: int) -> NDArray[Any]:
        if mask is None:
            return np.full((MASK_SIDE, MASK_SIDE), blank, np.uint8)
        return cut(mask, around, MASK_SIDE, mask=True)

    zona, cells, pronuclei = masks
    expansion = NOT_LABELLED
    if phase is not None:
        stage = STAGE_OF_PHASE[phase]
        if STAGES[stage] == "blastocyst":
            expansion = phase - _FIRST_BLASTOCYST_PHASE
    return Lesson(
        picture=cut(picture, around, PICTURE_SIDE),
        zona=shrunk(zona, NOT_LABELLED),
        cells=shrunk(cells, 0),
        pronuclei=shrunk(pronuclei, 0),
        outlined=np.array([cells is not None, pronuclei is not None]),
        stage=np.array(stage),
        pronucleus_counts=np.array(pronucleus_counts),
        expansion=np.array(expansion),
        measures=np.array(measures, np.float32),
    )
