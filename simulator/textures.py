"""Banks of noise and outlines, made once and cut from for every frame."""

import math
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's annotations do not carry the element type through, so neither can ours.
Plane = NDArray[Any]

OUTLINES = 48
OUTLINE_PIXELS = 160
OUTLINE_REACH = 2.0  # half the width of an outline's tile, in radii
_BANK = 1024
_LEVELS_PER_SD = 32


@cache
def _noise_bank(scale: float) -> Plane:
    rng = np.random.default_rng(round(scale * 100))
    noise: Plane = rng.standard_normal((_BANK, _BANK), dtype=np.float32)
    if scale:
        noise = cv2.GaussianBlur(noise, (0, 0), scale)
    return np.asarray(noise / noise.std(), np.float32)


def noise_patch(scale: float, side: int, across: float, down: float) -> Plane:
    """Cut a square of unit noise with features `scale` pixels wide, at a place from 0 to 1."""
    left, top = (round(place % 1 * (_BANK - side)) for place in (across, down))
    return _noise_bank(scale)[top : top + side, left : left + side]


def relief_patch(scale: float, side: int, across: float, down: float, angle: float) -> Plane:
    """Cut noise as it looks lit from `angle`: each grain bright on one side, dark on the other."""
    noise = noise_patch(scale, side + 4, across, down)
    x, y = 2 + round(2 * math.cos(angle)), 2 + round(2 * math.sin(angle))
    return cv2.subtract(noise[2:-2, 2:-2], noise[y : y + side, x : x + side])


@cache
def _sensor_bank() -> Plane:
    levels = np.clip(128.5 + _LEVELS_PER_SD * _noise_bank(0), 0, 255).astype(np.uint8)
    return np.hstack([levels, levels[::-1].T])  # A frame may be twice as wide as it is high.


def add_sensor_noise(rng: np.random.Generator, frame: Plane, gain: float, noise: float) -> Plane:
    """Scale an 8-bit frame by `gain` and add noise with this standard deviation."""
    height, width = frame.shape
    left, top = rng.integers(_BANK - height + 1, size=2)
    patch = _sensor_bank()[top : top + height, left // 8 :][:, :width]
    weight = noise / _LEVELS_PER_SD
    return cv2.addWeighted(frame, gain, patch, weight, -128 * weight)


@cache
def outline(index: int) -> Plane:
    """Give 1 - r² around a near-circle, which is lumpier the higher its index.

    The field is smooth, so it keeps a crisp edge at 0 however far it is stretched.
    """
    rng = np.random.default_rng(index)
    y, x = np.meshgrid(*[np.linspace(-OUTLINE_REACH, OUTLINE_REACH, OUTLINE_PIXELS)] * 2)
    angle = np.arctan2(y, x)
    waves = sum(rng.normal() * np.cos(k * angle + rng.uniform(0, 7)) / k**2 for k in range(3, 9))
    radius = 1 + (0.03 + 0.36 * index / OUTLINES) * waves
    return np.asarray(1 - (x * x + y * y) / radius**2, np.float32)


def ramp(value: float, start: float, end: float) -> float:
    """Rise from 0 at `start` to 1 at `end`. A start that never comes gives 0."""
    return 0.0 if value <= start else min(1.0, (value - start) / (end - start))
