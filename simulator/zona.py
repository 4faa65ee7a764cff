"""The zona pellucida: the shell that the cells press against."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.canvas import (
    NEAR,
    SHARP,
    Body,
    Canvas,
    depth_field,
    dome,
    granules,
    transmission,
)
from embryostream.simulator.textures import Plane, noise_patch


@dataclass(frozen=True)
class Zona:
    """Planes over the square around the embryo. They are shared: never write to them."""

    within: Plane  # whether a pixel lies inside the outer face
    wall: Plane  # distance inside the inner face
    light: Plane  # the share that passes it, the granules under it and the crumbs on it


@lru_cache(maxsize=32)
def draw_zona(look: Appearance, inner_radius: float, outer_radius: float, reach: int) -> Zona:
    side = 2 * reach
    axes = outer_radius * look.oval, outer_radius / look.oval
    shell = Body(0, 0, *axes, look.oval_angle, 0, outline=look.seed % 5)
    radius_squared = 1 - depth_field(shell, -reach, -reach, side, side)
    wall = inner_radius - outer_radius * cv2.sqrt(radius_squared)

    # The zona frays outwards, so its outer face bends little light and its inner face more.
    fray = noise_patch(0.9, side, look.phase * 5, look.phase * 3)
    outer = dome(cv2.addWeighted(radius_squared, -1, fray, 0.004, 1.04))
    inner = dome((inner_radius / outer_radius) ** 2 - radius_squared)
    density = look.zona_density * outer_radius
    softened = outer * np.tanh(outer * outer * 4)
    thickness = cv2.addWeighted(softened, density, inner, -0.5 * density, 0)

    fibres = granules(look.optics, 0.7, side, look.phase, look.phase * 7)
    shade = np.tanh(cv2.addWeighted(outer, 3, inner, -2.8, 0))
    shade *= 0.1 * look.zona_grain * fibres + 0.2 * look.darkness
    crumbs = granules(look.optics, 1.5, side, look.phase * 13, look.phase)
    patches = noise_patch(14, side, look.phase * 3, look.phase * 5)
    under = np.maximum(1 - np.abs(wall - 8) * (1 / 12), 0) * (1 - 0.7 * look.optics.bright_field)
    shade += under * crumbs * np.maximum(patches + 0.9, 0) * look.litter
    shade += np.tanh(wall) * np.exp(np.maximum(-0.4 * np.abs(wall), -20)) * (-0.8 * look.litter)

    if look.optics.bright_field:
        # Both faces show as thin lines, since no shading marks the shell between them.
        for face in (wall, wall + (outer_radius - inner_radius)):
            line = np.exp(np.maximum(-0.3 * face * face, -20))
            shade += (line - cv2.blur(line, (9, 9))) * (1.3 * look.zona_density) * (1 + patches / 4)
    thickness, shade = thickness * look.zona_contrast, shade * look.zona_contrast

    canvas = Canvas(reach)
    for body in _corona(look, outer_radius):
        canvas.add(body)
    corona = canvas.project()
    passing = transmission(thickness + corona.thickness, shade + corona.membranes / 2, look.optics)
    return Zona(radius_squared < 1, wall, passing)


def _corona(look: Appearance, radius: float) -> list[Body]:
    """Give the sperm heads and crumbs of cumulus that cling to the zona."""
    rng = look.rng(Stream.CORONA)
    bodies = []
    for turn, out, size in rng.random((int(16 * rng.random() ** 2), 3)).tolist():
        angle, distance, crumb = math.tau * turn, radius - 8 * out, 1.5 + 3.5 * size**2
        centre = distance * math.cos(angle), distance * math.sin(angle)
        layer = SHARP if out < 0.6 else NEAR
        bodies.append(Body(*centre, 1.4 * crumb, crumb, 40 * out, crumb, 0.5, layer))
    return bodies
