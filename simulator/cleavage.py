"""The bodies inside the zona from the zygote to the morula."""

import math

import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.canvas import FAR, NEAR, SHARP, Body
from embryostream.simulator.development import Development
from embryostream.simulator.optics import log_uniform
from embryostream.simulator.packing import cells_at, flats
from embryostream.simulator.textures import OUTLINES, ramp


def compaction(life: Development, hours: float) -> float:
    """Give how far the cells have drawn together, from 0 to 1."""
    return ramp(hours, life.t_m - 7, life.t_m + 2)


def merging(life: Development, look: Appearance, hours: float) -> float:
    """Give how far the cells' borders have faded. Some cling at 8, well before they compact."""
    clinging = look.adhesion**3 * ramp(hours, life.time_of(7), life.time_of(7) + 8)
    return max(look.compaction * compaction(life, hours), 0.6 * clinging)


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
    merged = merging(life, look, hours)
    shrink = 1 - 0.07 * decay(life, hours)
    if count == 1:
        shrink *= 1.04 - 0.05 * ramp(hours, 0, 14)
    swelling = look.spread ** min(1, (count - 1) / 3) * (1 + 0.13 * look.adhesion * (count > 1))
    cells[:, :3] *= 1 - 0.13 * packed
    cells[:, 3] *= shrink * swelling * (1 + 0.06 * packed)
    # Around a division the cells heave.
    since = hours - life.time_of(count) if count > 1 else math.inf
    heaving = max(0.0, 1 - min(since / 2.5, (life.time_of(count + 1) - hours) / 0.9))
    traits = look.rng(Stream.CELLS, count).random((count, 4)).tolist()
    bodies = []
    for index, (x, y, z, radius) in enumerate(cells.tolist()):
        stretch, twist, lumps, loose = traits[index]
        # Two cells lie flattened against each other; later ones turn any way.
        oval = 1 + stretch * look.pliancy * ((0.03 if count == 1 else 0.1) + 0.06 * heaving)
        oval += 0.07 * look.squeeze * (count == 2)
        angle = math.atan2(y, x) + math.pi / 2 + (twist - 0.5) * (0.6 if count == 2 else 2.5)
        roughness = 0.25 + 0.5 * decay(life, hours) if count == 1 else 0.35 + 0.5 * packed
        roughness = min(0.99, roughness * look.pliancy**0.5 + 0.45 * heaving)
        # A morula may leave a cell or two out.
        joined = merged * (loose > 0.06)
        height = z / look.zona_radius if count > 2 else z / look.zona_radius + look.focal_height
        bodies.append(
            Body(
                x,
                y,
                radius * oval,
                radius / oval,
                angle,
                thickness=radius * look.refraction * (1 - joined) / swelling,
                membrane=(1 - joined) * (1 - 0.5 * twist * (count > 1)),
                focus=SHARP if count == 1 else focus_at(look, height),
                outline=int(lumps * roughness * OUTLINES),
                confined=True,
                squeeze=look.squeeze * (1 if count < 5 else 0.6),
                flats=flats(cells, index) if look.adhesion > 0.25 and count <= 12 else (),
            )
        )
    if count == 1 and (furrow := ramp(hours, life.time_of(2) - 0.4, life.time_of(2))):
        return [_pinched(bodies[0], 0.6 * furrow, traits[0][0])]
    return bodies


def compacted_mass(life: Development, look: Appearance, hours: float) -> list[Body]:
    """Give the one lumpy body into which a morula's cells merge, and the bumps that they make."""
    merged = merging(life, look, hours)
    if not merged:
        return []
    radius = (0.89 + 0.07 * math.sin(37 * look.phase)) * look.egg_radius
    radius *= math.cbrt(1 - life.fragmentation)
    rounded = look.rounding * ramp(hours, life.t_m - 4, life.t_m + 5)
    radius += (look.egg_radius - radius) * rounded
    angle = look.phase + 0.5 * look.sway(hours, 30)
    thickness = 1.1 * merged * radius * look.refraction
    edge, layer = merged * compaction(life, hours), focus_at(look, 0)
    mass = 1.25 * radius, 1.2 * radius, angle, thickness, edge, layer
    bodies = [Body(0, 0, *mass, confined=True, lobes=_lobes(look, hours, radius, angle, rounded))]
    bodies += _outer_cells(look, radius, angle, compaction(life, hours))
    rng = look.rng(Stream.MORULA)
    bulge = ramp(hours, life.t_m - 4, life.t_m + 8) * max(0, rng.uniform(-0.3, 1.2))
    bulge *= 0.5 if look.optics.bright_field else 1
    for turn, out, size, height in rng.random((rng.integers(6, 26) * (bulge > 0), 4)).tolist():
        bump, bearing = 11 + 12 * size, math.tau * turn + angle
        x, y = (0.9 * radius * out**0.35 * along(bearing) for along in (math.cos, math.sin))
        shape = 1.25 * bump, bump, bearing + math.pi / 2, 0.6 * bump * bulge, 0.4 * bulge
        bodies.append(Body(x, y, *shape, SHARP if height < 0.5 else NEAR, int(997 * out), True))
    return bodies


def _lobes(
    look: Appearance, hours: float, radius: float, angle: float, rounded: float
) -> tuple[Body, ...]:
    """Give the few broad swellings of a morula. With two, it can pass for two large cells."""
    rng = look.rng(Stream.LOBES)
    count = int(rng.choice((2, 3, 4, 5, 7, 9)))
    core = radius * (0.85 + 0.07 * rounded), radius * (0.75 + 0.15 * rounded)
    lobes = [Body(0, 0, *core, angle + math.pi / 2, 0, outline=OUTLINES - 1)]
    for index, (shift, size, reach, lumps) in enumerate(rng.random((count, 4)).tolist()):
        turn = angle + math.tau * (index + 0.6 * shift) / count
        width = radius * (0.7 + 0.35 * size) * count**-0.3
        out = radius * (0.95 + 0.17 * reach + 0.03 * look.sway(hours, 9 + index)) - width
        x, y, rough = out * math.cos(turn), out * math.sin(turn), OUTLINES - 1 - int(20 * lumps)
        lobes.append(Body(x, y, width, 1.15 * width, turn, 0, outline=rough))
    return tuple(lobes)


def _outer_cells(look: Appearance, radius: float, angle: float, packed: float) -> list[Body]:
    """Give the small cells that still bulge around some morulae once the core has fused."""
    rng = look.rng(Stream.LOBES, 1)
    count, share, depth = (
        int(rng.integers(9, 24)),
        rng.uniform(-0.5, 0.6) + look.rounding,
        rng.uniform(0.4, 1.1),
    )
    bodies = []
    for index, (shift, size, luck, lumps) in enumerate(rng.random((count, 4)).tolist()):
        if luck < share * (0.5 if look.optics.bright_field else 1):
            turn, width = (
                angle + math.tau * (index + shift) / count,
                radius * (1 + size) * 1.8 / count,
            )
            x, y = ((1.05 * radius - 0.8 * width) * along(turn) for along in (math.cos, math.sin))
            shape = width, 1.25 * width, turn, depth * width * packed, 0.6 * packed
            bodies.append(
                Body(x, y, *shape, SHARP if lumps < 0.7 else NEAR, int(997 * lumps), True)
            )
    return bodies


def _pinched(cell: Body, furrow: float, uneven: float) -> Body:
    """Draw a zygote out into two lobes. Once the furrow is deep, labs count two cells."""
    radius, (x, y) = cell.width, (math.cos(cell.angle), math.sin(cell.angle))
    lobes = []
    for side in (1, -1):
        width, out = (
            radius * (1 - furrow * (0.27 + 0.1 * side * uneven)),
            0.5 * side * furrow * radius,
        )
        centre = cell.x + out * x, cell.y + out * y
        lobes.append(Body(*centre, width, 1.08 * width, cell.angle, 0, outline=cell.outline))
    return cell._replace(length=1.5 * radius, width=1.3 * radius, lobes=tuple(lobes))


def pronuclei(life: Development, look: Appearance, hours: float, egg: Body) -> list[Body]:
    if not life.t_pna <= hours < min(life.t_pnf, life.time_of(2)):
        return []
    rng = look.rng(Stream.NUCLEI)
    grown = ramp(hours, life.t_pna, life.t_pna + 9)
    x, y = rng.normal((egg.x, egg.y), 9 + 8 * (1 - grown))
    turn = rng.uniform(0, math.tau) + 0.4 * look.sway(hours, 35)
    apart = (rng.uniform(11, 25) + rng.uniform(0, 14) * (1 - grown)) * (life.pronuclei > 1)
    clarity = log_uniform(rng, 0.3, 1.3)
    bodies = []
    for index in range(life.pronuclei):
        radius = rng.uniform(18, 26) * (0.65 + 0.35 * grown) * look.optics.zoom
        angle = turn + math.tau * index / life.pronuclei
        centre = x + apart * math.cos(angle), y + apart * math.sin(angle)
        depth, layer = rng.uniform(-6, 1) * clarity, SHARP if rng.random() < 0.65 else NEAR
        bodies.append(Body(*centre, radius, radius, angle, depth, 0.5 * clarity, layer))
    return bodies


def nuclei(life: Development, hours: float, cells: list[Body]) -> list[Body]:
    """Give the faint nuclei of early blastomeres, which show only between divisions."""
    count = len(cells)
    if not 2 <= count <= 8 or not life.time_of(count) + 2 < hours < life.time_of(count + 1) - 2:
        return []
    sharp = (cell for cell in cells if cell.focus == SHARP and cell.outline % 3)
    return [Body(cell.x, cell.y, 18, 16, cell.angle, -2.2, 0.12) for cell in sharp]


def nucleoli(look: Appearance, hosts: list[Body]) -> list[Body]:
    rng = look.rng(Stream.NUCLEI, 1)
    bodies = []
    for host in hosts:
        for x, y, size in rng.uniform(-0.55, 0.55, (rng.integers(0, 7), 3)).tolist():
            centre = host.x + x * host.width, host.y + y * host.width
            radius, contrast = 2.6 + size, 0.1 + host.membrane
            bodies.append(Body(*centre, radius, radius, 0, 4 * contrast, contrast / 2, host.focus))
    return bodies


def inclusions(life: Development, look: Appearance, hours: float) -> list[Body]:
    """Give the refractile specks of any cytoplasm, and the vacuoles of a dying one."""
    rng = look.rng(Stream.INCLUSIONS)
    specks = int(rng.integers(0, 9))
    vacuoles = round(rng.uniform(-3, 6) * decay(life, hours)) + (rng.random() < 0.15)
    bodies = []
    for index, (turn, out, size) in enumerate(rng.random((specks + max(0, vacuoles), 3)).tolist()):
        angle = math.tau * turn + 0.3 * look.sway(hours, 25)
        x, y = 0.72 * look.egg_radius * math.sqrt(out) * np.array((np.cos(angle), np.sin(angle)))
        if index < specks:
            bodies.append(Body(x, y, 1.8 + 2 * size, 1.8 + size, angle, 2.2, 0.3))
        else:
            bodies.append(Body(x, y, 6 + 8 * size, 6 + 7 * size, angle, -4 - 4 * size, 0.3))
    return bodies
