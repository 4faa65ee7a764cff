"""The bodies of a blastocyst: cavity, trophectoderm, inner cell mass, and what has hatched."""

import math

import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.canvas import FAR, NEAR, SHARP, Body
from embryostream.simulator.cleavage import focus_at
from embryostream.simulator.development import Development
from embryostream.simulator.textures import OUTLINES, ramp

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def cavitation(life: Development, hours: float) -> float:
    """Give how far the cavity has formed: 0 at its first sign, 1 in a full blastocyst."""
    begun = 0.12 * ramp(hours, life.t_sb - 0.5, life.t_sb + 0.5)
    if life.arrested:
        return begun + 0.25 * ramp(hours, life.t_sb, life.t_sb + 5)
    return begun + 0.88 * ramp(hours, life.t_sb, life.t_b)


def expansion(life: Development, hours: float) -> float:
    """Give the zona's inner radius as a multiple of what it was. Better embryos swell more."""
    early = 0.04 * cavitation(life, hours) + 0.13 * ramp(hours, life.t_b, life.t_eb)
    return 1 + early + (0.12 + 0.24 * life.te) * ramp(hours, life.t_eb, life.t_eb + 14)


def collapse(life: Development, hours: float) -> float:
    """Give how far the blastocyst has fallen in, from 0 to 1. It refills over some hours."""
    depths = (ramp(hours, at, at + 0.3) - ramp(hours, at + 0.5, at + 4) for at in life.collapses)
    return max(depths, default=0.0)


def blastocyst(life: Development, look: Appearance, hours: float, wall: float) -> list[Body]:
    """Give the bodies that take over from the morula's, inside a zona of inner radius `wall`."""
    formed = cavitation(life, hours)
    fallen = collapse(life, hours)
    # Some have a large cavity well before they reach the zona.
    filled = min(1, look.filling * formed + 1.4 * ramp(formed, 0.6, 1))
    radius = (look.egg_radius + (wall - look.egg_radius) * filled) * (1 - fallen / 4)
    left_out = _left_out(look, radius, 1 - ramp(expansion(life, hours), 1.04, 1.15))
    radius -= max((0.8 * cell.length for cell in left_out), default=0)
    stretched = ramp(expansion(life, hours), 1.02, 1.35) * (1 - fallen)
    lumps = int(OUTLINES * 0.7 * (fallen > 0.3 or filled < 0.7))
    sheet = Body(0, 0, radius + 2, radius + 1, look.phase, 0.3 * radius, 1.2, SHARP, lumps)
    return [
        sheet._replace(confined=True, clear=True),
        *left_out,
        *_rim_cells(life, look, hours, radius, stretched),
        *_face_cells(life, look, hours, radius, stretched),
        *_inner_mass(life, look, hours, radius, stretched),
    ]


def cavity(life: Development, look: Appearance, hours: float) -> list[Body]:
    """Give the pockets of fluid that open in the morula and run together."""
    formed = cavitation(life, hours)
    rng = look.rng(Stream.CAVITY)
    bodies = []
    for turn, size in rng.random((rng.integers(1, 3), 2)).tolist():
        radius = look.egg_radius * (0.24 + 0.5 * formed) * (0.8 + 0.3 * size)
        angle = _mass_bearing(look, hours) + math.pi + 2 * (turn - 0.5)
        out = 0.75 * look.egg_radius - 0.8 * radius
        x, y = out * math.cos(angle), out * math.sin(angle)
        hollow = -0.7 * radius * (1 - formed)
        lumps = OUTLINES - 1 - int(10 * size)
        # The cells around it press it into corners.
        sides = zip(angle + np.arange(4) * 1.5 + 3 * size, rng.uniform(0.55, 1.1, 4), strict=True)
        flats = tuple((math.cos(way), math.sin(way), float(far * radius)) for way, far in sides)
        shape = 0.9 * radius, 1.3 * radius, angle, hollow, 1 - formed, SHARP, lumps
        bodies.append(Body(x, y, *shape, flats=flats))
    return bodies


def hatched(life: Development, look: Appearance, hours: float, zona: float) -> list[Body]:
    """Give the bubble of cells that has squeezed out through a zona of outer radius `zona`."""
    if hours < life.t_hb:
        return []
    rng = look.rng(Stream.HATCHING)
    radius = 12 + rng.uniform(25, 55) * ramp(hours, life.t_hb, life.t_hb + 20)
    # It has room only on the side away from the well's wall.
    angle = look.bearing + math.pi + rng.uniform(-1.3, 1.3)
    x, y = (zona + 0.6 * radius) * math.cos(angle), (zona + 0.6 * radius) * math.sin(angle)
    bodies = [Body(x, y, radius, 1.1 * radius, angle, 0.3 * radius, outline=OUTLINES - 1)]
    for index, out in enumerate(rng.uniform(0.2, 0.8, int(radius / 4)).tolist()):
        turn = index * _GOLDEN_ANGLE
        centre = x + out * radius * math.cos(turn), y + out * radius * math.sin(turn)
        bodies.append(Body(*centre, 8, 13, turn, 7, 0.5, index % 2, 5 * index))
    return bodies


def _left_out(look: Appearance, radius: float, room: float) -> list[Body]:
    """Give the cells that some blastocysts leave outside them, until they are pressed flat."""
    rng = look.rng(Stream.TROPHECTODERM, 2)
    count, start, arc = int(rng.integers(-20, 16)), rng.uniform(0, math.tau), rng.uniform(2, 6)
    bodies = []
    for along, size, lumps in rng.random((max(0, count) * (room > 0.2), 3)).tolist():
        depth, angle = (6 + 10 * size) * room, start + arc * along
        x, y = radius * math.cos(angle), radius * math.sin(angle)
        shape = depth, 8 + 14 * size, angle, 1.2 * depth, 0.6, SHARP if lumps < 0.7 else NEAR
        bodies.append(Body(x, y, *shape, int(997 * lumps), True))
    return bodies


def _mass_bearing(look: Appearance, hours: float) -> float:
    return 3 * look.phase + 0.4 * look.sway(hours, 40)


def _rim_cells(
    life: Development, look: Appearance, hours: float, radius: float, stretched: float
) -> list[Body]:
    """Give the trophectoderm cut by the focal plane: a ring of lens-shaped cells."""
    count = round((6 + 6 * life.te) * (look.te_cells + (1.75 - look.te_cells) * stretched))
    depth = 23 / look.te_cells**0.6 * (1 - stretched) + 11 * stretched
    uneven = 1.2 - 0.7 * life.te
    traits = look.rng(Stream.TROPHECTODERM).random((count, 4)).tolist()
    bodies = []
    for index, (shift, long, deep, lumps) in enumerate(traits):
        angle = math.tau * (index + uneven * (shift - 0.5)) / count + _mass_bearing(look, hours)
        length = math.pi * radius / count * (0.95 + 0.55 * long)
        width = depth * (1 + 1.2 * uneven * (deep - 0.6) + 0.12 * math.sin(hours + index))
        out = radius - 0.55 * width - 0.1 * length
        bodies.append(
            Body(
                out * math.cos(angle),
                out * math.sin(angle),
                length,
                width,
                angle + math.pi / 2,
                thickness=(8 + width) * (0.7 + 0.6 * deep),
                membrane=0.85,
                squeeze=look.squeeze,
                focus=SHARP if lumps < 0.85 else NEAR,
                outline=int(lumps * 997),
                confined=True,
            )
        )
    return bodies


def _face_cells(
    life: Development, look: Appearance, hours: float, radius: float, stretched: float
) -> list[Body]:
    """Give the trophectoderm above and below the cavity, mostly out of focus."""
    count = round((12 + 16 * life.te) * (look.te_cells + (1.5 - look.te_cells) * stretched))
    fleshy = 0.8 * look.fleshiness * (1 - 0.6 * stretched)
    count = round(count * (1 - 0.5 * fleshy))
    size = (1.15 + 0.5 * fleshy) * radius / math.sqrt(count)
    traits = look.rng(Stream.TROPHECTODERM, 1).random((count, 4)).tolist()
    bodies = []
    for index, (shift, wide, deep, lumps) in enumerate(traits):
        out = 0.92 * math.sqrt((index + shift) / count)
        height = math.sqrt(1 - out * out)
        angle = index * _GOLDEN_ANGLE + lumps + _mass_bearing(look, hours)
        angle += 0.06 * math.sin(hours / 1.5 + index)
        length = size * (0.75 + 0.6 * wide)
        layer = focus_at(
            look, height * (1 if index % 2 else -1) * (0.6 + 0.8 * stretched) * (1 - fleshy)
        )
        bodies.append(
            Body(
                out * radius * math.cos(angle),
                out * radius * math.sin(angle),
                length,
                length * (0.4 + 0.55 * height),
                angle + math.pi / 2,
                thickness=(21 - 9 * stretched) * (0.3 + 1.3 * deep**2) * look.mottling**0.5
                + 14 * fleshy,
                membrane=0.45 + 0.4 * fleshy,
                squeeze=fleshy,
                focus=layer,
                outline=OUTLINES - 1 - index % 20,
                confined=True,
            )
        )
    return bodies


def _inner_mass(
    life: Development, look: Appearance, hours: float, radius: float, stretched: float
) -> list[Body]:
    rng = look.rng(Stream.INNER_MASS)
    size = (22 + 28 * life.icm) * (1.4 - 0.4 * stretched) * look.optics.zoom
    angle = _mass_bearing(look, hours)
    out = (radius - 0.75 * size) * min(1, rng.uniform(0.3, 1.8))
    x, y = out * math.cos(angle), out * math.sin(angle)
    layer = SHARP if out > 0.35 * radius else NEAR
    solid = 0.25 + 0.5 * life.icm
    bodies = [Body(x, y, 0.85 * size, 1.2 * size, angle, solid * size, solid, layer, 40, True)]
    scatter = size * (1.25 - 0.5 * life.icm)
    for index, (far, wide) in enumerate(rng.random((round(3 + 11 * life.icm), 2)).tolist()):
        turn, distance = index * _GOLDEN_ANGLE + angle, scatter * math.sqrt(far)
        centre = x + distance * math.cos(turn), y + distance * math.sin(turn)
        cell = 9 + 6 * wide
        focus = min(FAR, layer + index % 2)
        bodies.append(Body(*centre, cell * 1.15, cell, turn, 0.7 * cell, 0.4, focus, index, True))
    return bodies
