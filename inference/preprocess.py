"""From a frame to the encoder's input: one code path for training and serving."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import UnreadableImageError, WrongSizeError, decode_grey

PREPROCESSING = "crop-1"
CROP_SIDE = 224
MID_GREY = 128.0
BOX_SHARE = 0.70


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
    small = cv2.resize(hide_text(image), (125, 125), interpolation=cv2.INTER_AREA)
    grey = small.astype(np.float32)
    dx, dy = cv2.Sobel(grey, -1, 1, 0) / 8, cv2.Sobel(grey, -1, 0, 1) / 8
    xx, yy, xy = (cv2.blur(p, (5, 5)) for p in (dx * dx, dy * dy, dx * dy))
    smaller = np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0)
    texture = np.minimum(np.sqrt(smaller) / (cv2.blur(grey, (9, 9)) + 20), 0.02)
    _, peak, _, (x, y) = cv2.minMaxLoc(cv2.GaussianBlur(texture, (0, 0), 12))
    if peak < 0.006:
        return Quality.EMPTY, None
    side = round(BOX_SHARE * min(height, width))
    left = int(np.clip(x * width / 125 - side / 2, 0, width - side))
    top = int(np.clip(y * height / 125 - side / 2, 0, height - side))
    region = grey[max(y - 20, 0) : y + 20, max(x - 20, 0) : x + 20]
    gain = MID_GREY / max(float(region.mean()), 1.0)
    return Quality.GOOD, View(left, top, side, gain, 0.0)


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
    weight: NDArray[np.float32] = np.clip((1.12 - radius) / 0.2, 0, 1).astype(np.float32)
    return weight
