"""The empty well: its flat floor, its rim and ringed surround if they are in view, and debris."""

import math
from functools import lru_cache

import cv2
import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.canvas import granules
from embryostream.simulator.debris import debris, overlap
from embryostream.simulator.optics import SCENE, log_uniform
from embryostream.simulator.textures import Plane, noise_patch


@lru_cache(maxsize=256)
def empty_well(look: Appearance) -> Plane:
    """Draw the well in grey levels. The result is shared: copy it before drawing on it."""
    rng, rim = look.rng(Stream.WELL), look.instrument.rim
    light = _lighting(rng, look) if rim else np.ones((SCENE, SCENE), np.float32)
    for piece in debris(rng, look.optics):
        # Mostly towards the wall.
        angle, out = rng.uniform(0, math.tau), look.well_radius * rng.random() ** 0.3
        x, y = np.array(look.well_centre) + out * np.array((math.cos(angle), math.sin(angle)))
        window, passing = overlap(light, (int(x), int(y)), piece)
        light[window] *= passing
    if rng.random() < 0.35:
        light *= _smears(rng, look)
    if not rim:
        # The frame goes on beyond the scene, and no seam may show.
        inward = np.minimum(np.arange(SCENE), np.arange(SCENE)[::-1]).astype(np.float32)
        kept = (inward / 25).clip(max=1)
        light = 1 + (light - 1) * kept * kept[:, None]
    return cv2.convertScaleAbs(light, alpha=look.optics.exposure)


def distance_outside(look: Appearance) -> Plane:
    """Give each pixel's distance beyond the edge of the well's floor."""
    x, y = _from_centre(look)
    return np.asarray(np.sqrt(x * x + y * y) - np.float32(look.well_radius))


def _from_centre(look: Appearance) -> tuple[Plane, Plane]:
    pixels = np.arange(SCENE, dtype=np.float32)
    return pixels[None, :] - look.well_centre[0], pixels[:, None] - look.well_centre[1]


def _lighting(rng: np.random.Generator, look: Appearance) -> Plane:
    x, y = _from_centre(look)
    outside = distance_outside(look)
    angle = look.optics.light_angle
    # 1 on the side where the sloping wall turns light into the objective, -1 opposite.
    facing = (x * math.cos(angle) + y * math.sin(angle)) / (outside + (look.well_radius + 1))
    lit = 0.5 + 0.5 * np.tanh(rng.uniform(2, 3.5) * (facing + rng.uniform(-0.15, 0.35)))
    softness = log_uniform(rng, 2, 7)
    off_floor = 0.5 + 0.5 * np.tanh(outside / softness)

    width = log_uniform(rng, 6, 20)
    along = np.minimum(np.abs(outside - 0.7 * width) / width, 6)
    glare = np.exp(-along * along) * log_uniform(rng, 0.6, 3)
    glare *= 0.5 + 0.5 * np.tanh(1.8 * (facing + rng.uniform(-0.1, 0.6)))

    grooves = noise_patch(2.3, 1024, 0, 0)[rng.integers(1024)]
    wobble = noise_patch(14, SCENE, rng.random(), rng.random())
    rings = grooves[(1.6 * (outside + look.well_radius) + 1.5 * wobble + 20).astype(np.int32)]
    rings *= log_uniform(rng, 0.02, 0.16)
    fading = np.exp(outside * (-1 / rng.uniform(150, 600)))
    surround = lit * fading * rng.uniform(0.6, 1.2) * (1 + rings) + 0.02

    if look.optics.bright_field:
        # The sloping wall throws light aside evenly all round, as a dark band.
        band = np.minimum(np.abs(outside) / (width * rng.uniform(0.5, 4)), 6) * (outside > 0)
        surround = rng.uniform(0.1, 0.95) * (1 + rings) * (1 - rng.random() * np.exp(-band * band))
        glare = np.exp(-along * along) * rng.uniform(-0.1, 0.2)

    floor = 1 + (x * rng.normal(0, 1e-4) + y * rng.normal(0, 1.5e-4)) + 0.004 * wobble
    return np.asarray((floor + off_floor * (surround - floor) + glare).clip(min=0), np.float32)


def _smears(rng: np.random.Generator, look: Appearance) -> Plane:
    """Give the light that passes patches of protein and cell remains on the floor."""
    where = noise_patch(30, SCENE, rng.random(), rng.random())
    scale = float(rng.choice((1.5, 2.0, 3.2, 5.5)))
    remains = granules(look.optics, scale, SCENE, rng.random(), rng.random())
    strength = np.clip(where - rng.uniform(0.3, 1.3), 0, 0.8) * rng.uniform(0.03, 0.14)
    strength *= 0.7 if look.optics.bright_field else scale
    return np.asarray(1 + strength * remains)
