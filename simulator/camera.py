"""From the scene around one embryo to an instrument's whole frame, which may show more or less."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.debris import debris, overlap
from embryostream.simulator.optics import SCENE, log_uniform
from embryostream.simulator.textures import Plane

_LARGEST_RADIUS = 190
"""Of an embryo, which must stay in the frame as it swells."""


def photographed(scene: Plane, look: Appearance, hours: float, height: int) -> Plane:
    if look.instrument.rim:
        return _placed(scene, look, hours, height, cv2.INTER_CUBIC, 0)
    shrunk = cv2.INTER_AREA if height < look.instrument.field else cv2.INTER_CUBIC
    frame = _placed(scene, look, hours, height, shrunk, round(look.optics.exposure))
    return cv2.multiply(frame, _floor_of(look, *frame.shape), dtype=cv2.CV_8U)


def placed_mask(mask: Plane, look: Appearance, hours: float, height: int) -> Plane:
    return _placed(mask, look, hours, height, cv2.INTER_NEAREST_EXACT, int(mask.min()))


def open_floor(
    rng: np.random.Generator, height: int, width: int, scale: float, pieces: Sequence[Plane]
) -> Plane:
    """Give the share of light that passes an unevenly lit dish with debris strewn over it."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, 24) - rng.normal(0, 0.25) for _ in "xy"))
    falling = (x * x + y * y) ** rng.uniform(1, 3) * -log_uniform(rng, 0.01, 0.6)
    falling += cv2.resize(rng.normal(0, log_uniform(rng, 0.003, 0.05), (5, 5)), (24, 24))
    light: Plane = cv2.resize(np.exp(falling.clip(min=-3)).astype(np.float32), (width, height))
    for piece in pieces:
        side = max(2, round(len(piece) * scale * log_uniform(rng, 0.7, 1.8)))
        centre = int(rng.integers(width)), int(rng.integers(height))
        resized = cv2.resize(piece, (side, side), interpolation=cv2.INTER_AREA)
        window, passing = overlap(light, centre, resized)
        light[window] *= passing
    return light


@lru_cache(maxsize=32)
def _floor_of(look: Appearance, height: int, width: int) -> Plane:
    rng, scale = look.rng(Stream.FLOOR), height / look.instrument.field
    wells = math.ceil(look.instrument.field / SCENE) - 1
    pieces = [piece for _ in range(wells) for piece in debris(rng, look.optics)]
    return open_floor(rng, height, width, scale, pieces)


def _placed(
    plane: Plane, look: Appearance, hours: float, height: int, interpolation: int, fill: int
) -> Plane:
    """Shift and scale a scene to the camera. Beyond it lies `fill`."""
    instrument = look.instrument
    # The stage never returns to quite the same place.
    x, y = look.rng(Stream.FRAME, round(hours * 3600)).integers(5, size=2)
    shifted = cv2.copyMakeBorder(plane, 2, 2, 2, 2, cv2.BORDER_REPLICATE)[y:, x:][:SCENE, :SCENE]
    scale = height / instrument.field
    scaled = cv2.resize(shifted, (round(SCENE * scale),) * 2, interpolation=interpolation)
    if instrument.rim:
        return scaled
    size = np.array([round(height * instrument.aspect), height])
    room = (size / 2 - _LARGEST_RADIUS * scale).clip(min=0)
    left, top = np.rint((size - len(scaled)) / 2 + room * look.rng(Stream.PLACE).uniform(-1, 1, 2))
    return cv2.warpAffine(
        scaled,
        np.array([[1, 0, left], [0, 1, top]]),
        size.tolist(),
        flags=cv2.INTER_NEAREST,
        borderValue=(fill,),
    )
