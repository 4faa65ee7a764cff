"""Pictures of things that are no embryo, so that a network learns to say so."""

import math

import cv2
import numpy as np

from embryostream.simulator.optics import SCENE, log_uniform
from embryostream.simulator.textures import Plane, noise_patch


def stranger(rng: np.random.Generator) -> Plane:
    """Draw clouds, or overlapping shapes as in a photograph, evenly lit or in a spot of light."""
    picture = _clouds(rng)
    if rng.random() < 0.65:
        for _ in range(int(log_uniform(rng, 1, 25))):
            shapes = np.zeros((SCENE, SCENE), np.uint8)
            for _ in range(int(log_uniform(rng, 1, 12))):
                _shape(rng, shapes)
            picture = cv2.copyTo(_clouds(rng), shapes, picture)
    if rng.random() < 0.4:
        picture = _with_discs(rng, picture)
    if rng.random() < 0.35:
        x, y = (np.arange(SCENE) - rng.normal(SCENE / 2, 40) for _ in "xy")
        picture = picture * np.exp(-(x**2 + y[:, None] ** 2) / rng.uniform(180, 400) ** 2)
    return cv2.convertScaleAbs(cv2.GaussianBlur(picture, (0, 0), log_uniform(rng, 0.4, 3)))


def with_stranger(rng: np.random.Generator, well: Plane) -> Plane:
    """Lay a piece of such a picture in an empty well."""
    patch = np.zeros((SCENE, SCENE), np.uint8)
    (x, y), reach = rng.integers(190, 310, 2).tolist(), int(rng.integers(80, 170))
    if rng.random() < 0.6:
        cv2.circle(patch, (x, y), reach, 1, -1)
    else:
        cv2.rectangle(patch, (x - reach, y - reach), (x + reach, y + reach), 1, -1)
    return cv2.copyTo(stranger(rng), patch, well.copy())


def _with_discs(rng: np.random.Generator, picture: Plane) -> Plane:
    """Add round things that are no embryo, like coins, flowers, dials and bubbles."""
    for _ in range(int(log_uniform(rng, 1, 4))):
        centre, radius = rng.integers(170, 330, 2).tolist(), int(log_uniform(rng, 50, 220))
        face = _clouds(rng)
        for turn in np.linspace(0, math.tau, int(rng.choice((0, 0, 9, 25, 70)))).tolist():
            tip = centre + radius * np.array([math.cos(turn + 0.1), math.sin(turn + 0.1)])
            cv2.line(face, centre, tip.astype(int).tolist(), rng.uniform(0, 255), 3)
        for row in np.linspace(radius, 0.1 * radius, int(rng.choice((0, 0, 2, 5, 9)))).tolist():
            for turn in rng.uniform(0, 360, rng.integers(8, 30)).tolist():
                way = np.array([math.cos(math.radians(turn)), math.sin(math.radians(turn))])
                petal = (centre + 0.8 * row * way).tolist(), (0.7 * row + 6, 0.25 * row + 4), turn
                cv2.ellipse(face, petal, float(face[0, 0] + rng.normal(0, 22)), -1)
        for _ in range(rng.choice((0, 3, 30))):
            marks = np.zeros((SCENE, SCENE), np.uint8)
            _shape(rng, marks)
            face[marks > 0] += rng.normal(0, 40)
        for ring in rng.uniform(0.1, 1, rng.integers(4)) ** 0.4 * radius:
            cv2.circle(face, centre, int(ring), rng.uniform(0, 255), int(rng.integers(1, 14)))
        disc = cv2.circle(np.zeros((SCENE, SCENE), np.uint8), centre, radius, 1, -1)
        picture = cv2.copyTo(np.maximum(face, 0), disc, picture)
    return picture


def _clouds(rng: np.random.Generator) -> Plane:
    clouds: Plane = np.full((SCENE, SCENE), rng.uniform(30, 210), np.float32)
    for scale in rng.choice((0.9, 2.0, 5.5, 14, 30), 2).tolist():
        patch = noise_patch(scale, SCENE, rng.random(), rng.random())
        clouds = cv2.scaleAdd(patch, log_uniform(rng, 0.7, 30), clouds)
    return np.maximum(clouds, 0)


def _shape(rng: np.random.Generator, shapes: Plane) -> None:
    centre, size = rng.uniform(0, SCENE, 2), log_uniform(rng, 5, 200)
    if rng.random() < 0.5:
        box = centre.tolist(), (size, size * rng.uniform(0.3, 1)), rng.uniform(0, 180)
        cv2.ellipse(shapes, box, 1, -1)
    else:
        turns = np.sort(rng.uniform(0, math.tau, rng.integers(3, 7)))
        corners = centre + size * np.column_stack([np.cos(turns), np.sin(turns)])
        cv2.fillPoly(shapes, [corners.astype(np.int32)], 1)
