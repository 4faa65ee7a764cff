"""What preprocessing made of a frame."""

from enum import IntEnum

from embryostream.schemas.messages import Status


class Quality(IntEnum):
    """The numbers are stored in the archive: add to them, never change them."""

    GOOD = 0
    EMPTY = 1
    DAMAGED = 2
    DARK = 3
    OVEREXPOSED = 4
    BLURRED = 5
    NO_WELL = 6
    """Said only by a morphology network of format 1, which has no finder."""
    WRONG_SIZE = 7
    NOT_EXAMINED = 8
    """A focal plane that is kept only for the viewer. No scorer sees it."""
    NOT_FOUND = 9
    IN_DOUBT = 10
    SEVERAL = 11
    TOO_SMALL = 12
    CUT_OFF = 13


REFUSALS: dict[int, tuple[Status, str]] = {
    Quality.EMPTY: ("empty", "no embryo in the well"),
    Quality.DAMAGED: ("unusable", "the image is damaged or cut short"),
    Quality.DARK: ("unusable", "the image is too dark"),
    Quality.OVEREXPOSED: ("unusable", "the image is overexposed"),
    Quality.BLURRED: ("unusable", "the image is blurred"),
    Quality.WRONG_SIZE: ("unusable", "the image is too small or too large for a frame"),
    Quality.NO_WELL: ("unfamiliar", "no well in view"),
    Quality.NOT_FOUND: ("unfamiliar", "neither an embryo nor an empty well was found"),
    Quality.IN_DOUBT: ("unfamiliar", "what is in view may not be an embryo"),
    Quality.SEVERAL: ("unfamiliar", "more than one embryo is in view"),
    Quality.TOO_SMALL: ("unusable", "the embryo covers too few pixels"),
    Quality.CUT_OFF: ("unusable", "the edge of the image cuts off the embryo"),
}
"""The status and the reason of a row whose frame is not good."""
