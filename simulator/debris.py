"""What lies in a dish besides the embryo: dust, cumulus cells, strands, bubbles and scratches."""

import math

import cv2
import numpy as np

from embryostream.simulator.canvas import FAR, NEAR, SHARP, Body, Canvas, transmission
from embryostream.simulator.optics import Optics, log_uniform
from embryostream.simulator.textures import Plane

_CLUMP_REACH = 48


def debris(rng: np.random.Generator, optics: Optics) -> list[Plane]:
    """Draw one well's worth. Each piece is a square of the share of light that passes it."""
    pieces = [_lit(rng, optics, 20, [_dust(rng)]) for _ in range(rng.poisson(2.5))]
    clumps = [_cumulus(rng) for _ in range(rng.choice(4, p=(0.7, 0.18, 0.08, 0.04)))]
    if rng.random() < 0.15:
        clumps += [_cumulus(rng) + _cumulus(rng) for _ in range(rng.integers(1, 5))]
    if rng.random() < 0.06:
        bubble = log_uniform(rng, 6, 40)
        clumps.append([Body(0, 0, bubble, bubble, 0, -3 * bubble)])
    if rng.random() < 0.15:
        clumps.append([Body(0, 0, 34, 1.5, rng.normal(), 1.5, 0.4, NEAR)])
    pieces += [_lit(rng, optics, _CLUMP_REACH, bodies) for bodies in clumps]
    strands = rng.poisson(0.7 if optics.bright_field else 0.1)
    return pieces + [_strand(rng, optics) for _ in range(strands)]


def overlap(
    frame: Plane, centre: tuple[int, int], patch: Plane
) -> tuple[tuple[slice, slice], Plane]:
    """Give the window of the frame under a square patch, and the part of the patch inside it."""
    side, (height, width) = len(patch), frame.shape
    left, top = centre[0] - side // 2, centre[1] - side // 2
    rows = slice(max(0, top), min(height, top + side))
    columns = slice(max(0, left), min(width, left + side))
    inside = patch[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    return (rows, columns), inside


def _dust(rng: np.random.Generator) -> Body:
    speck, focus = rng.uniform(2, 7), int(rng.choice((SHARP, NEAR, FAR, FAR)))
    return Body(0, 0, speck * rng.uniform(1, 2), speck, rng.normal(), speck / 3, 0.5, focus)


def _cumulus(rng: np.random.Generator) -> list[Body]:
    spread = rng.uniform(0.3, 0.7, 2) * _CLUMP_REACH
    focus = int(rng.integers(3))
    bodies = []
    for x, y, size in rng.uniform(-1, 1, (rng.integers(4, 40), 3)).tolist():
        radius = 5 + 2.5 * size
        centre = x * spread[0], y * spread[1] * math.sqrt(1 - x * x)
        bodies.append(Body(*centre, 1.2 * radius, radius, 9 * x, 0.6 * radius, 0.7, focus, 45))
    return bodies


def _lit(rng: np.random.Generator, optics: Optics, reach: int, bodies: list[Body]) -> Plane:
    canvas = Canvas(reach)
    for body in bodies:
        canvas.add(body)
    thickness, _, _, membranes, _ = canvas.project()
    shade = 0.4 * membranes + np.tanh(log_uniform(rng, 0.005, 0.15) * thickness)
    return transmission(thickness, shade, optics)


def _strand(rng: np.random.Generator, optics: Optics) -> Plane:
    """Draw a winding thread of protein or lint, with crumbs along it."""
    side = int(log_uniform(rng, 90, 320))
    headings = rng.uniform(0, math.tau) + rng.normal(0, rng.uniform(0.08, 0.5), 40).cumsum()
    path = np.column_stack([np.cos(headings), np.sin(headings)]).cumsum(0)
    path -= (path.max(0) + path.min(0)) / 2
    points = (side / 2 + path * (side / 2 - 20) / np.abs(path).max()).astype(np.int32)
    thread = np.zeros((side, side), np.float32)
    cv2.polylines(thread, [points], False, 1, int(rng.integers(1, 7)))
    for point in points[rng.random(len(points)) < rng.uniform(-0.2, 0.5)]:
        cv2.circle(
            thread, (point + rng.integers(-4, 5, 2)).tolist(), int(rng.integers(2, 8)), 1, -1
        )
    soft = cv2.GaussianBlur(thread, (0, 0), log_uniform(rng, 0.8, 3.5))
    return transmission(rng.uniform(1, 5) * soft, log_uniform(rng, 0.04, 0.6) * soft, optics)
