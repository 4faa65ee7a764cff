"""Translucent bodies, and the light that passes them in relief contrast or bright field."""

import math
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from embryostream.simulator.optics import Optics
from embryostream.simulator.textures import (
    OUTLINE_PIXELS,
    OUTLINE_REACH,
    OUTLINES,
    Plane,
    noise_patch,
    outline,
    relief_patch,
)

SHARP, NEAR, FAR = range(3)


class Body(NamedTuple):
    """An ellipsoid seen from above, placed from the middle of the canvas."""

    x: float
    y: float
    length: float  # semi-axis along `angle`
    width: float
    angle: float
    thickness: float  # optical; negative for a hollow
    membrane: float = 1.0
    focus: int = SHARP
    outline: int = 0
    confined: bool = False  # whether it flattens against the canvas's wall
    clear: bool = False  # fluid within, so that only its membrane can be in focus
    squeeze: float = 0.0  # 0 lies over its neighbours in the layer, 1 only abuts them
    flats: tuple[tuple[float, float, float], ...] = ()  # a direction and a distance for each
    lobes: tuple["Body", ...] = ()  # within its own outline, the parts that it is fused from


def depth_field(body: Body, left: float, top: float, columns: int, rows: int) -> Plane:
    """Give 1 - r² of the body over a window: positive inside it, 0 on its edge."""
    unit = (OUTLINE_PIXELS - 1) / (2 * OUTLINE_REACH)
    middle = (OUTLINE_PIXELS - 1) / 2
    cos, sin = math.cos(body.angle) * unit, math.sin(body.angle) * unit
    a, b, c, d = cos / body.length, sin / body.length, -sin / body.width, cos / body.width
    x, y = left - body.x, top - body.y
    matrix = np.array(((a, b, middle + a * x + b * y), (c, d, middle + c * x + d * y)))
    return cv2.warpAffine(
        outline(body.outline % OUTLINES),
        matrix,
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def dome(field: Plane) -> Plane:
    """Turn a depth field into the thickness of a unit sphere."""
    return cv2.sqrt(cv2.threshold(field, 0, 0, cv2.THRESH_TOZERO)[1])


class Projection(NamedTuple):
    """The canvas as the objective sees it."""

    thickness: Plane
    defocused: Plane  # the part of the thickness that is out of focus
    granular: Plane  # the part near enough to the focal plane to show its grain
    membranes: Plane
    shadows: Plane  # the membranes that are out of focus


class Canvas:
    """Optical thickness and membranes, summed at three distances from the focal plane."""

    def __init__(self, reach: int, wall: Plane | None = None, ripple: Plane | None = None) -> None:
        self.reach = reach
        self.side = 2 * reach
        self._wall = wall  # distance inside the zona, in pixels
        self._ripple = ripple  # how far membranes stray from a smooth curve, in pixels
        self._thickness = np.zeros((3, self.side, self.side), np.float32)
        self._membranes = np.zeros((3, self.side, self.side), np.float32)

    def footprint(self, body: Body) -> tuple[tuple[slice, slice], Plane] | None:
        """Give the window that a body touches and its depth field there, if it touches any."""
        cos, sin = math.cos(body.angle), math.sin(body.angle)
        across = 1.15 * math.hypot(body.length * cos, body.width * sin) + 2
        down = 1.15 * math.hypot(body.length * sin, body.width * cos) + 2
        x, y = body.x + self.reach, body.y + self.reach
        left, right = max(0, int(x - across)), min(self.side, int(x + across) + 1)
        top, bottom = max(0, int(y - down)), min(self.side, int(y + down) + 1)
        if left >= right or top >= bottom:
            return None
        window = slice(top, bottom), slice(left, right)
        field = depth_field(body, left - self.reach, top - self.reach, right - left, bottom - top)
        if body.lobes:
            corner = left - self.reach, top - self.reach, right - left, bottom - top
            fused = (-depth_field(lobe, *corner) for lobe in body.lobes)
            field = _rounded_minimum(2 * field, -reduce(_rounded_minimum, fused))
        if body.confined and self._ripple is not None:
            field = cv2.scaleAdd(self._ripple[window], 2 / max(body.width, 25), field)
        if body.flats:
            columns = np.arange(left, right, dtype=np.float32) - np.float32(x)
            rows = np.arange(top, bottom, dtype=np.float32)[:, None] - np.float32(y)
            scale = 2.6 / body.width
            for across, down, distance in body.flats:
                flat = (distance - columns * across) * scale - rows * (down * scale)
                field = _rounded_minimum(field, flat)
        if body.confined and self._wall is not None:
            field = cv2.min(field, self._wall[window] * np.float32(2.6 / body.width))
        return window, field

    def add(self, body: Body) -> None:
        if (footprint := self.footprint(body)) is None:
            return
        window, field = footprint
        thickness = self._thickness[FAR if body.clear else body.focus][window]
        height = dome(field)
        height *= body.thickness
        if body.squeeze:
            # Cells that would overlap flatten against each other, and a crease is left.
            height = cv2.scaleAdd(cv2.min(height, thickness), -body.squeeze, height)
        thickness += height
        if body.membrane:
            # Near the edge, field times half the radius is the distance from it in pixels.
            steepness = (body.length + 3 * body.width) / 16
            line = np.abs(field)
            line *= -steepness * body.membrane
            line += body.membrane
            membranes = self._membranes[body.focus][window]
            cv2.max(membranes, line, dst=membranes)

    def project(self, defocus: float = 1.8) -> Projection:
        sharp, near, _ = self._thickness
        defocused = _defocus(self._thickness, defocus)
        shadows = _defocus(self._membranes, defocus)
        granular = cv2.scaleAdd(near, 0.3, sharp)
        membranes = self._membranes[SHARP] + shadows
        return Projection(sharp + defocused, defocused, granular, membranes, shadows)


def _rounded_minimum(first: Plane, second: Plane) -> Plane:
    apart = first - second
    return cv2.addWeighted(first + second, 0.5, cv2.sqrt(apart * apart + 0.03), -0.5, 0.01)


def _defocus(layers: Plane, sigma: float) -> Plane:
    far = cv2.blur(layers[FAR], (round(4 * sigma) | 1,) * 2)
    far += layers[NEAR]
    return np.asarray(cv2.GaussianBlur(far, (round(4 * sigma) | 1,) * 2, sigma))


def granules(optics: Optics, scale: float, side: int, across: float, down: float) -> Plane:
    """Cut the look of many small grains: lit from one side, or as dark dots with pale haloes."""
    if not optics.bright_field:
        return relief_patch(scale, side, across, down, optics.light_angle)
    noise = noise_patch(scale, side, across, down)
    return np.asarray(1.4 * (noise - cv2.blur(noise, (round(6 * scale) | 1,) * 2)))


def slope_towards(plane: Plane, angle: float) -> Plane:
    across = cv2.Sobel(plane, cv2.CV_32F, 1, 0, scale=math.cos(angle) / 8)
    return cv2.add(across, cv2.Sobel(plane, cv2.CV_32F, 0, 1, scale=math.sin(angle) / 8))


def seen_through(light: Plane, thickness: Plane, bending: float) -> Plane:
    """Displace the picture as cells do, each being a lens."""
    smooth = cv2.blur(thickness, (9, 9))
    pixels = np.arange(len(light), dtype=np.float32)
    across = np.tanh(cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=1 / 12)) * bending + pixels
    down = np.tanh(cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=1 / 12)) * bending + pixels[:, None]
    return cv2.remap(light, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def transmission(thickness: Plane, shade: Plane, optics: Optics) -> Plane:
    """Give the share of light that passes, where `shade` is the density of what absorbs it."""
    across = cv2.Sobel(thickness, cv2.CV_32F, 1, 0, scale=1 / 8)
    down = cv2.Sobel(thickness, cv2.CV_32F, 0, 1, scale=1 / 8)
    towards = math.cos(optics.light_angle), math.sin(optics.light_angle)
    gain = 0.8 * optics.relief
    slope = cv2.addWeighted(across, gain * towards[0], down, gain * towards[1], 0)
    # A slit of finite width renders broad slopes more weakly than local ones.
    covered = np.tanh(thickness * (1 / 30))
    slope = cv2.scaleAdd(cv2.blur(slope, (45, 45)) * covered, -optics.flattening, slope)
    # The modulator passes or blocks a ray outright beyond some tilt, and steep edges throw it
    # out of the objective whichever way they face.
    steepness = across * across
    steepness += down * down
    lost = cv2.blur(np.tanh(steepness * (0.22 - 0.19 * covered)), (3, 3))
    density: Plane = cv2.addWeighted(np.tanh(slope), 0.8, lost, -optics.edge_loss, 0)
    density -= shade
    density *= optics.gamma
    along_rows, along_columns = (math.hypot(optics.blur, optics.streak * t) for t in towards[::-1])
    return np.asarray(cv2.GaussianBlur(cv2.exp(density), (7, 7), along_rows, sigmaY=along_columns))
