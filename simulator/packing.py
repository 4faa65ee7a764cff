"""Where the blastomeres lie inside the zona after each division."""

from functools import lru_cache

import numpy as np

from embryostream.simulator.appearance import Appearance, Stream
from embryostream.simulator.development import Development
from embryostream.simulator.textures import Plane, ramp

_SETTLING_HOURS = 0.6


def cells_at(life: Development, look: Appearance, hours: float) -> Plane:
    """Give a row of x, y, z and radius for each cell."""
    count = life.cells(hours)
    divided, settled = _packing(life, look, count)
    since = life.time_of(count) if count > 1 else 0.0
    cells = divided + ramp(hours, since, since + _SETTLING_HOURS) * (settled - divided)
    turn = 0.45 * look.sway(hours, 70)
    cos, sin = np.cos(turn), np.sin(turn)
    cells[:, :2] = cells[:, :2] @ np.array(((cos, sin), (-sin, cos)))
    own_phase = np.arange(2 * count).reshape(count, 2) * 2.4 + look.phase
    cells[:, :2] += 2 * np.sin(min(hours, life.arrested_at + 12) / 1.7 + own_phase)
    return np.asarray(cells)


@lru_cache(maxsize=8192)
def _packing(life: Development, look: Appearance, count: int) -> tuple[Plane, Plane]:
    """Give the cells just after the division that makes `count`, and once they have settled."""
    rng = look.rng(Stream.PACKING, count)
    if count == 1:
        room = look.zona_radius - look.egg_radius
        egg = np.array([[*rng.uniform(-0.55, 0.55, 2) * room, 0, look.egg_radius]])
        return egg, egg
    before = _packing(life, look, count - 1)[1]
    mother = int(np.argmax(before[:, 3] * rng.uniform(0.95, 1.05, count - 1)))
    share = 0.5 + life.asymmetry * rng.uniform(0.5, 1.5)
    if count == 2 and life.cleavage != "normal":
        share = 0.64  # the larger daughter is about to divide again
    axis = rng.normal(size=3) * (1, 1, 0.25 if count == 2 else 0.7)
    axis *= 0.5 * before[mother, 3] / np.linalg.norm(axis)
    divided = np.vstack([before, before[mother]])
    divided[mother] += (*axis, 0)
    divided[-1] -= (*axis, 0)
    divided[[mother, -1], 3] *= np.cbrt((share, 1 - share))
    if count == 2:
        divided[:, 3] *= np.cbrt(1 - life.fragmentation) * 0.97
    return divided, _settle(divided, look.zona_radius)


def _settle(cells: Plane, zona_radius: float) -> Plane:
    centres, radii = cells[:, :3].copy(), cells[:, 3]
    touching = 1.02 * (radii[:, None] + radii)
    room = np.maximum(zona_radius - (0.82 if len(cells) == 2 else 0.98) * radii, 1)
    for _ in range(8):
        apart = centres[:, None] - centres
        distance = np.sqrt((apart * apart).sum(2)) + 1e-6
        push = np.maximum(touching / distance - 1, 0)
        centres += 0.45 * (apart * push[..., None]).sum(1)
        centres *= np.minimum(1, room / (np.sqrt((centres * centres).sum(1)) + 1e-6))[:, None]
    return np.column_stack([centres, radii])
