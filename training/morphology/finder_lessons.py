"""Whole frames for the finder, put together from simulated scenes at any size and place."""

import math
from typing import Any, Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.morphology.heads import NEAR_MARGIN, STRIDE, WHOLE_SIDE
from embryostream.inference.views import TEXT_HEIGHT, TEXT_WIDTH
from embryostream.schemas.morphology import IN_WELL, OUTSIDE_WELL, ZONA
from embryostream.simulator.camera import open_floor
from embryostream.simulator.debris import overlap
from embryostream.simulator.optics import log_uniform
from embryostream.simulator.textures import Plane, noise_patch
from embryostream.training.morphology.finder_scenes import Scene, ScenePool
from embryostream.training.morphology.lessons import NOT_LABELLED, Circle

Array = TypeVar("Array")
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_ASPECTS = 1, 1, 1, 1, 1, 5 / 4, 4 / 3, 4 / 3, 3 / 2, 16 / 9, 2, 3
_SMALLEST_RADIUS = 4.2
_SMALLEST_WELL = 0.14
"""The radius of a well that can be called empty, as a share of the side."""


class FinderLesson(NamedTuple, Generic[Array]):
    picture: Array
    zona: Array
    embryos: Array  # x, y and radius of up to two, in shares of the side; zeros for none
    empty_well: Array
    blurred: Array


class FinderLessons:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])
        self._pool = ScenePool(self._rng)

    def draw(self, side: int) -> FinderLesson[NDArray[Any]]:
        """Draw a look at the whole frame, or the second look at a part of it, by the side."""
        rng, whole = self._rng, side == WHOLE_SIDE
        self._pool.refresh()
        kind = str(rng.choice(("embryo", "empty", "stranger"), p=(0.7, 0.18, 0.12)))
        scene = self._pool.pick(kind)
        frame, at = _whole_look(rng, scene, side) if whole else _near_look(rng, kind, side)
        picture, zona = self._surrounded(scene, at, side)
        if kind == "empty" and not whole and rng.random() < 0.6:
            self._add_debris(picture)
        embryos = [at] if kind == "embryo" else []
        if embryos and rng.random() < 0.14:
            embryos += self._add_another(picture, zona, at, frame)
        has_edges = kind == "embryo" or (scene.rim and whole)
        blurred = has_edges and at.radius > 14 and rng.random() < 0.06
        blur = at.radius * log_uniform(rng, 0.05, 0.14) if blurred else 0
        bare = kind == "empty" and whole and _shows_a_well(zona, at, frame)
        circles = np.zeros((2, 3), np.float32)
        circles[: len(embryos)] = np.reshape(embryos, (-1, 3)) / side
        middles = slice(STRIDE // 2, None, STRIDE)
        return FinderLesson(
            _within(_relit(rng, picture, zona, blur), frame, text=whole or rng.random() < 0.5),
            _within(zona, frame, text=False)[middles, middles].copy(),
            circles,
            np.array(bare and not blurred),
            np.array(blurred),
        )

    def _surrounded(self, scene: Scene, at: Circle, side: int) -> tuple[Plane, Plane]:
        """Give light, where a floor is about 1, and the zona's segmentation."""
        rng = self._rng
        if scene.kind == "stranger":
            light = _laid(rng, scene, at, side, None)[0]
            return light, np.full((side, side), NOT_LABELLED, np.uint8)
        beyond = (None, None, 0, 1, rng.uniform(0, 2))[rng.integers(5)] if scene.rim else 1
        light, zona = _laid(rng, scene, at, side, beyond)
        luck = rng.random()
        if scene.kind == "embryo" and luck < 0.22:
            # As when someone paints out the well, or pads a crop.
            kept = _disc(at, side, rng.uniform(1, 1.35), square=luck < 0.1)
            flat = rng.choice((1, rng.uniform(0.8, 1.2), rng.uniform(0, 2)))
            light, zona = flat + (light - flat) * kept, np.where(zona >= ZONA, zona, IN_WELL)
        elif scene.kind == "embryo" and luck < 0.4 and not scene.rim:
            # A well of another size than the scene's own.
            reach = at.radius * log_uniform(rng, 1.25, 5)
            x, y = at[:2] + _towards(rng) * (reach - at.radius) * rng.random()
            well = _laid(rng, self._pool.pick("well"), Circle(x, y, reach), side, None)
            return light * well[0], np.where(zona >= ZONA, zona, well[1])
        if not scene.rim or rng.random() < 0.2:
            scale = at.radius / (130 if scene.kind == "embryo" else 210)
            pieces = self._pool.debris(int(log_uniform(rng, 1, 3 + 2 / scale)) - 1)
            light = light * open_floor(rng, side, side, scale, pieces)
        return light.astype(np.float32), zona

    def _add_debris(self, light: Plane) -> None:
        """With no embryo in the frame, the second look lands on whatever is most like one."""
        side = round(len(light) * self._rng.uniform(0.5, 1.5))
        piece = cv2.resize(self._pool.debris(1)[0], (side, side), interpolation=cv2.INTER_AREA)
        window, passing = overlap(light, (len(light) // 2,) * 2, piece)
        light[window] *= passing

    def _add_another(self, light: Plane, zona: Plane, first: Circle, frame: Box) -> list[Circle]:
        rng, radius = self._rng, first.radius * log_uniform(self._rng, 0.75, 1.3)
        x, y = first[:2] + _towards(rng) * (first.radius + radius) * (0.9 + 5 * rng.random() ** 3)
        left, top, right, bottom = frame
        at = Circle(x, y, radius)
        inward = min(x - left, right - x, y - top, bottom - y) / radius
        if -0.25 < inward < 0.25:  # Neither in the frame nor out of it.
            return []
        passing, parts = _laid(rng, self._pool.pick("bare embryo"), at, len(light), 1)
        light *= 1 + (passing - 1) * _disc(at, len(light), 1.05)
        np.copyto(zona, parts, where=parts >= ZONA)
        return [at] if inward > 0 else []


def _whole_look(rng: np.random.Generator, scene: Scene, side: int) -> tuple[Box, Circle]:
    """Give where the frame lies in the square, and where the scene's subject lies."""
    short = round(side / rng.choice(_ASPECTS))
    size = np.array((short, side) if rng.random() < 0.15 else (side, short))
    corner = (side - size) // 2
    if scene.kind != "embryo":
        radius = short * (
            rng.uniform(0.33, 0.52) if rng.random() < 0.7 else log_uniform(rng, 0.08, 1)
        )
    elif (luck := rng.random()) < 0.25:
        radius = short * rng.uniform(0.22, 0.38)
    elif luck < 0.43:
        radius = short * rng.uniform(0.38, 0.6)
    else:
        radius = log_uniform(rng, _SMALLEST_RADIUS, 0.3 * short)
    room = (size / 2 - 0.9 * radius).clip(min=0.05 * radius)
    x, y = side / 2 + room * rng.uniform(-1, 1, 2) * rng.choice((0.4, 1))
    (left, top), (right, bottom) = corner.tolist(), (corner + size).tolist()
    return (left, top, right, bottom), Circle(x, y, radius)


def _near_look(rng: np.random.Generator, kind: str, side: int) -> tuple[Box, Circle]:
    if kind == "embryo":
        astray = 0.2 if rng.random() < 0.25 else 0.07
        radius = side / 2 / NEAR_MARGIN * math.exp(np.clip(rng.normal(0, 1.5 * astray), -0.6, 0.5))
        x, y = side / 2 + radius * rng.normal(0, astray, 2).clip(-0.6, 0.6)
    else:
        radius = side * log_uniform(rng, 0.22, 1.6)
        x, y = side / 2 + _towards(rng) * max(0, radius - side / 3) * rng.random()
    # The frame may end just beyond the embryo, or cut it.
    reaches = radius * rng.uniform(0.8, 1.3, 4) * (-1, -1, 1, 1) + (x, y, x, y)
    ends = rng.random(4) < rng.choice((0, 0, 0, 0.4, 1)) * (kind == "embryo")
    left, top, right, bottom = np.where(ends, reaches, (0, 0, side, side)).clip(0, side).astype(int)
    return (left, top, right, bottom), Circle(x, y, radius)


def _laid(
    rng: np.random.Generator, scene: Scene, at: Circle, side: int, beyond: float | None
) -> tuple[Plane, Plane]:
    """Put a scene's subject at a place. Outside the scene lies `beyond`, or else its own edge."""
    scale, source = at.radius / scene.subject.radius, scene.picture
    # Averaged only in part, since the finder takes a few samples for each of its pixels.
    size = min(len(source), max(4, round(len(source) * scale * rng.choice((1, 1.4)))))
    shrunk = cv2.resize(source, (size, size), interpolation=cv2.INTER_AREA)
    angle = (
        rng.uniform(0, math.tau)
        if rng.random() < 0.2
        else math.pi / 2 * rng.choice((0, 0, 0, 1, 2, 3))
    )
    cos, sin = math.cos(angle), math.sin(angle)
    turn = scale * np.array([[cos, -sin], [sin, cos]]) * (rng.choice((-1, 1)), 1)

    def warped(plane: Plane, flags: int, fill: float | None) -> Plane:
        coarser = len(source) / len(plane)
        shift = np.subtract(at[:2], 0.5) - turn @ np.subtract(scene.subject[:2], 0.5 * coarser)
        border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
        matrix = np.column_stack([turn * coarser, shift])
        return cv2.warpAffine(plane, matrix, (side, side), None, flags, border, (fill or 0,))

    light = warped(shrunk.astype(np.float32) / scene.floor, cv2.INTER_LINEAR, beyond)
    return light, warped(scene.zona, cv2.INTER_NEAREST, OUTSIDE_WELL if scene.rim else IN_WELL)


def _relit(rng: np.random.Generator, light: Plane, zona: Plane, blur: float) -> Plane:
    side = len(light)
    density: Plane = cv2.log(light.astype(np.float32) + np.float32(0.05))
    embryo = cv2.blur(((zona >= ZONA) & (zona != NOT_LABELLED)).astype(np.float32), (5, 5))
    grain = noise_patch(float(rng.choice((0.7, 0.9, 2.0))), side, rng.random(), rng.random())
    density += embryo * (grain * max(0, rng.uniform(-0.04, 0.07)) - max(0, rng.uniform(-0.3, 0.3)))
    density += (density - cv2.blur(density, (3, 3))) * rng.uniform(-0.7, 1)
    density += noise_patch(30, side, rng.random(), rng.random()) * log_uniform(rng, 0.005, 0.15)
    picture: Plane = cv2.exp(density * log_uniform(rng, 0.55, 1.5)) * rng.uniform(28, 215)
    if blur:
        picture = cv2.GaussianBlur(picture, (0, 0), blur)
    picture += noise_patch(0, side, rng.random(), rng.random()) * log_uniform(rng, 0.1, 2.5)
    return np.asarray(picture.clip(0, 255).round(), np.uint8)


def _within(plane: Plane, frame: Box, *, text: bool) -> Plane:
    """Keep the frame, with its corners hidden and its edge going on beyond it, as when serving."""
    (left, top, right, bottom), side = frame, len(plane)
    kept = plane[top:bottom, left:right].astype(np.uint8)
    if text and (frame != (0, 0, side, side) or side == WHOLE_SIDE):
        rows, columns = round(TEXT_HEIGHT * len(kept)), round(TEXT_WIDTH * kept.shape[1])
        kept[-rows:, :columns] = kept[-rows:, -columns:] = 0
    return cv2.copyMakeBorder(kept, top, side - bottom, left, side - right, cv2.BORDER_REPLICATE)


def _shows_a_well(zona: Plane, well: Circle, frame: Box) -> bool:
    """Tell whether nearly all of a well's floor is in the frame, large enough to be searched."""
    left, top, right, bottom = frame
    seen = zona[top:bottom, left:right]
    large = well.radius > _SMALLEST_WELL * len(zona)
    floor = np.count_nonzero(seen == IN_WELL) / (math.pi * well.radius**2)
    return bool(large and floor > 0.85 and (seen == OUTSIDE_WELL).any())


def _disc(at: Circle, side: int, margin: float, *, square: bool = False) -> Plane:
    x, y = (np.abs(np.arange(side, dtype=np.float32) + 0.5 - float(each)) for each in at[:2])
    distance = np.maximum(x, y[:, None]) if square else np.hypot(x, y[:, None])
    return np.asarray((float(at.radius * margin) + 0.5 - distance).clip(0, 1))


def _towards(rng: np.random.Generator) -> NDArray[np.float64]:
    angle = rng.uniform(0, math.tau)
    return np.array([math.cos(angle), math.sin(angle)])
