"""The bodies inside the zona from the zygote to the morula."""

import math

import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.canvas import FAR, NEAR, SHARP, Body
from embryostream.simulator.development import MOST_CELLS, Development
from embryostream.simulator.packing import cells_at
from embryostream.simulator.textures import OUTLINES, ramp

_MOST_FRAGMENTS = 60


def compaction(life: Development, hours: float) -> float:
    """Give how far the cells have drawn together, from 0 to 1."""
    return ramp(hours, life.t_m - 5, life.t_m + 3)


def decay(life: Development, hours: float) -> float:
    """Give how far an arrested embryo has degenerated, from 0 to 1."""
    return ramp(hours, life.arrested_at + 20, life.arrested_at + 100)


def focus_at(look: Appearance, height: float) -> int:
    """Choose the layer for something `height` zona radii above the equator."""
    away = abs(height - look.focal_height) / look.depth_of_field
    return SHARP if away < 1 else NEAR if away < 1.9 else FAR


def blastomeres(life: Development, look: Appearance, hours: float) -> list[Body]:
    cells = cells_at(life, look, hours)
    count = len(cells)
    packed = compaction(life, hours)
    merged = look.compaction * packed
    shrink = 1 - 0.07 * decay(life, hours)
    if count == 1:
        shrink *= 1.04 - 0.05 * ramp(hours, 0, 14)
    traits = look.rng(Stream.CELLS).random((MOST_CELLS, 3)).tolist()
    bodies = []
    for (x, y, z, radius), (stretch, twist, lumps) in zip(cells.tolist(), traits, strict=False):
        # Two cells lie flattened against each other; later ones turn any way.
        oval = 1 + stretch * (0.04 if count == 1 else 0.14) + 0.1 * look.squeeze * (count == 2)
        angle = math.atan2(y, x) + math.pi / 2 + (twist - 0.5) * (0.3 if count == 2 else 2.5)
        roughness = 0.3 + 0.6 * decay(life, hours) if count == 1 else 0.6 + 0.39 * packed
        thickness = radius * look.refraction * (1 - 0.65 * merged)
        radius *= shrink * (1 + 0.06 * packed) * look.spread ** min(1, (count - 1) / 3)
        bodies.append(
            Body(
                x * (1 - 0.13 * packed),
                y * (1 - 0.13 * packed),
                radius * oval,
                radius / oval,
                angle,
                thickness=thickness,
                membrane=1 - merged,
                focus=SHARP if count < 3 else focus_at(look, z / look.zona_radius),
                outline=int(lumps * roughness * OUTLINES),
                confined=True,
                squeeze=look.squeeze * (1 if count < 5 else 0.6),
            )
        )
    return bodies


def compacted_mass(life: Development, look: Appearance, hours: float) -> list[Body]:
    """Give the one lumpy body into which the cells of a morula merge."""
    merged = look.compaction * compaction(life, hours)
    if not merged:
        return []
    radius = 0.95 * look.egg_radius * math.cbrt(1 - life.fragmentation)
    angle = look.phase + 0.5 * look.sway(hours, 30)
    lumps = OUTLINES - 1 - look.seed % 12
    thickness = 0.65 * merged * radius * look.refraction
    return [Body(0, 0, radius * 1.04, radius, angle, thickness, merged, SHARP, lumps, True)]


def pronuclei(life: Development, look: Appearance, hours: float, egg: Body) -> list[Body]:
    if not life.t_pna <= hours < min(life.t_pnf, life.time_of(2)):
        return []
    rng = look.rng(Stream.NUCLEI)
    grown = ramp(hours, life.t_pna, life.t_pna + 8)
    x, y = rng.normal((egg.x, egg.y), 9)
    turn = rng.uniform(0, math.tau) + 0.4 * look.sway(hours, 35)
    apart = (rng.uniform(10, 18) + 16 * (1 - grown)) * (life.pronuclei > 1)
    clarity = rng.uniform(0.4, 1)
    bodies = []
    for index in range(life.pronuclei):
        radius = rng.uniform(17, 22) * (0.55 + 0.45 * grown) * look.optics.zoom
        angle = turn + math.tau * index / life.pronuclei
        centre = x + apart * math.cos(angle), y + apart * math.sin(angle)
        bodies.append(Body(*centre, radius, radius, angle, -4.5 * clarity, 0.5 * clarity))
    return bodies


def nuclei(life: Development, hours: float, cells: list[Body]) -> list[Body]:
    """Give the faint nuclei of early blastomeres, which show only between divisions."""
    count = len(cells)
    if not 2 <= count <= 8 or not life.time_of(count) + 2 < hours < life.time_of(count + 1) - 2:
        return []
    sharp = (cell for cell in cells if cell.focus == SHARP and cell.outline % 3)
    return [Body(cell.x, cell.y, 15, 14, cell.angle, -2.2, 0.1) for cell in sharp]


def nucleoli(look: Appearance, hosts: list[Body]) -> list[Body]:
    rng = look.rng(Stream.NUCLEI, 1)
    bodies = []
    for host in hosts:
        for x, y, size in rng.uniform(-0.55, 0.55, (rng.integers(2, 7), 3)).tolist():
            centre = host.x + x * host.width, host.y + y * host.width
            bodies.append(Body(*centre, 2.6 + size, 2.6 + size, 0, -0.7 * host.thickness, 0.25))
    return bodies


def fragments(life: Development, look: Appearance, hours: float, wall: float) -> list[Body]:
    """Give the polar bodies and the fragments, which gather in clumps and under the zona."""
    rng = look.rng(Stream.FRAGMENTS)
    t2 = life.time_of(2)
    shed = 0.7 * ramp(hours, t2 - 0.5, t2 + 0.5) + 0.3 * ramp(hours, t2, t2 + 25)
    share = life.fragmentation * shed + 0.12 * decay(life, hours) * (hours > t2)
    polar_bodies = 2 if life.pronuclei and hours > 3 else 1
    count = min(_MOST_FRAGMENTS, polar_bodies + round(130 * share))
    scatter = rng.uniform(0.7, 2.2)
    clumps = rng.uniform(0, math.tau, 3) + 0.45 * look.sway(hours, 70)
    bodies = []
    for index, (side, inward, size, height) in enumerate(rng.random((count, 4)).tolist()):
        if index < polar_bodies:
            radius, angle = 8 + 5 * size, clumps[0] + 0.3 * index + 0.2 * side
            distance = wall - 0.7 * radius
        else:
            radius = 4 + 8 * size**2 + 16 * size**20
            angle = clumps[index % 5 % 3] + (side - 0.5) * scatter + 0.05 * math.sin(hours + index)
            # The cavity presses fragments against the zona.
            depth = 0.8 * (1 - ramp(hours, life.t_sb, life.t_sb + 8))
            distance = (wall - radius) * (1 - depth * inward**2)
        bodies.append(
            Body(
                distance * math.cos(angle),
                distance * math.sin(angle),
                radius * 1.15,
                radius * 0.9,
                angle + math.pi / 2,
                thickness=1.1 * radius,
                membrane=0.45,
                focus=SHARP if height < 0.55 else NEAR,
                outline=int(side * 997),
                confined=True,
            )
        )
    return bodies


def inclusions(life: Development, look: Appearance, hours: float) -> list[Body]:
    """Give the refractile specks of any cytoplasm, and the vacuoles of a dying one."""
    rng = look.rng(Stream.INCLUSIONS)
    specks = int(rng.integers(0, 9))
    vacuoles = round(rng.uniform(-3, 6) * decay(life, hours)) + (rng.random() < 0.08)
    bodies = []
    for index, (turn, out, size) in enumerate(rng.random((specks + max(0, vacuoles), 3)).tolist()):
        angle = math.tau * turn + 0.3 * look.sway(hours, 25)
        x, y = 0.72 * look.egg_radius * math.sqrt(out) * np.array((np.cos(angle), np.sin(angle)))
        if index < specks:
            bodies.append(Body(x, y, 1.8 + 2 * size, 1.8 + size, angle, 2.2, 0.3))
        else:
            bodies.append(Body(x, y, 6 + 8 * size, 6 + 7 * size, angle, -4 - 4 * size, 0.3))
    return bodies
