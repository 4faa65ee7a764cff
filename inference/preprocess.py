"""From a frame to the encoder's input: one code path for training and serving."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.survey import survey
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import MIN_SIDE, UnreadableImageError, WrongSizeError, decode_grey

PREPROCESSING = "crop-1"
CROP_SIDE = 224
MID_GREY = 128.0
BOX_SHARE = 0.75  # of the shorter side; fixed, so that an embryo's size stays visible
CROP_SPREAD = 40.0  # the standard deviation that the embryo's grey levels are brought to
MIN_CONTRAST = 0.08  # spread over mean; stretching a flatter embryo would only show noise
MAX_ASPECT = 2


@dataclass(frozen=True)
class View:
    """A square box wholly inside the frame, and the exposure correction for it."""

    left: int
    top: int
    side: int
    gain: float
    offset: float


@dataclass(frozen=True)
class Prepared:
    """A good frame, ready for any back end."""

    jpeg: bytes
    image: NDArray[np.uint8]
    view: View


def prepare(jpeg: bytes) -> Prepared | Quality:
    """Decode and inspect a frame. Anything but a good frame gives its Quality."""
    try:
        image = decode_grey(jpeg)
    except WrongSizeError:
        return Quality.WRONG_SIZE
    except UnreadableImageError:
        return Quality.DAMAGED
    quality, view = inspect(image)
    return quality if view is None else Prepared(jpeg, image, view)


def inspect(image: NDArray[np.uint8]) -> tuple[Quality, View | None]:
    """Judge a frame. There is a View only if it is good."""
    height, width = image.shape
    shorter, longer = sorted(image.shape)
    if shorter < MIN_SIDE or longer > MAX_ASPECT * shorter:
        return Quality.WRONG_SIZE, None
    found = survey(hide_text(image))
    quality = found.quality()
    if quality is not Quality.GOOD:
        return quality, None
    side = round(BOX_SHARE * shorter)
    left = min(max(round(found.embryo.x * shorter - side / 2), 0), width - side)
    top = min(max(round(found.embryo.y * shorter - side / 2), 0), height - side)
    gain = CROP_SPREAD / max(found.spread, MIN_CONTRAST * found.mean)
    return quality, View(left, top, side, gain, MID_GREY - gain * found.mean)


def crop(image: NDArray[np.uint8], view: View) -> NDArray[np.uint8]:
    """Cut the encoder's input. The GPU back ends repeat these steps."""
    box = hide_text(image)[view.top : view.top + view.side, view.left : view.left + view.side]
    resized = cv2.resize(box, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA)
    exposed = np.clip(resized.astype(np.float32) * view.gain + view.offset, 0, 255)
    faded: NDArray[np.float32] = MID_GREY + (exposed - MID_GREY) * fade_mask()
    return np.rint(faded).astype(np.uint8)


def text_boxes(height: int, width: int) -> list[tuple[slice, slice]]:
    """Give the rows and columns of both bottom corners, which `crop` sets to 0."""
    rows = slice(height - round(0.06 * height), height)
    columns = round(0.14 * width)
    return [(rows, slice(0, columns)), (rows, slice(width - columns, width))]


def hide_text(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Copy the frame without the well number and hours that may be burned into it."""
    hidden = image.copy()
    for box in text_boxes(*image.shape):
        hidden[box] = 0
    return hidden


@cache
def fade_mask() -> NDArray[np.float32]:
    """Give the weight of each crop pixel against MID_GREY: 1 in the middle, 0 in the corners."""
    axis = (np.arange(CROP_SIDE) + 0.5) / (CROP_SIDE / 2) - 1
    radius = np.hypot(axis[:, None], axis[None, :])
    weight: NDArray[np.float32] = np.clip((1.12 - radius) / 0.18, 0, 1).astype(np.float32)
    return weight
