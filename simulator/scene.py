"""One embryo at one hour: where its parts lie, and the light that passes through them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from embryostream.simulator import blastocyst, cleavage
from embryostream.simulator.appearance import Appearance
from embryostream.simulator.canvas import (
    Body,
    Canvas,
    dome,
    granules,
    seen_through,
    slope_towards,
    transmission,
)
from embryostream.simulator.development import Development
from embryostream.simulator.fragments import fragments, rubble
from embryostream.simulator.textures import Plane, noise_patch, ramp
from embryostream.simulator.zona import Zona, draw_zona


@dataclass(frozen=True)
class Scene:
    look: Appearance
    hours: float
    centre: tuple[int, int]  # of the embryo, in the frame
    inner_radius: float  # of the zona
    outer_radius: float
    cells: list[Body]  # the blastomeres, until they compact
    pronuclei: list[Body]
    cavities: list[Body]
    hatched: list[Body]
    rubble: list[Body]
    bodies: list[Body]  # those five and everything else
    coarseness: float  # of the cytoplasm's texture
    unevenness: float  # of the membranes, in pixels

    @cached_property
    def reach(self) -> int:
        """Give half the side of the square that holds the cells, where most of the time goes."""
        beyond = (max(abs(body.x), abs(body.y)) + 1.15 * body.width for body in self.hatched)
        return math.ceil(max([self.inner_radius * self.look.oval, *beyond])) + 7

    @cached_property
    def zona(self) -> Zona:
        reach = max(self.reach, math.ceil(self.outer_radius * self.look.oval) + 10)
        return draw_zona(self.look, self.inner_radius, self.outer_radius, reach)

    def blank_canvas(self) -> Canvas:
        drift = 0.01 * self.look.sway(self.hours, 19)
        ripple = noise_patch(5.5, 2 * self.reach, 0.1 + self.look.phase / 8, 0.5 + drift)
        margin = len(self.zona.wall) // 2 - self.reach
        middle = slice(margin, margin + 2 * self.reach)
        return Canvas(self.reach, self.zona.wall[middle, middle], ripple * self.unevenness)


@lru_cache(maxsize=2)  # a frame and its masks
def compose(life: Development, look: Appearance, hours: float) -> Scene:
    hours = float(hours)  # a NumPy scalar would promote every plane to float64
    swollen = blastocyst.expansion(life, hours)
    # In whole pixels, so that frames close in time can share one drawing of the zona.
    inner = round(look.zona_radius * swollen)
    outer = inner + max(5, round(look.zona_width / swollen**4.5))
    formed = blastocyst.cavitation(life, hours)
    handed_over = ramp(formed, 0, 0.6)
    cells: list[Body] = []
    pronuclei: list[Body] = []
    bodies: list[Body] = []
    if handed_over < 1:
        cells = cleavage.blastomeres(life, look, hours)
        pronuclei = cleavage.pronuclei(life, look, hours, cells[0])
        nuclei = pronuclei + cleavage.nuclei(life, hours, cells)
        early = cells + nuclei + cleavage.nucleoli(look, nuclei)
        early += cleavage.compacted_mass(life, look, hours) + cleavage.inclusions(life, look, hours)
        bodies += _faded(early, 1 - handed_over)
    cavities = blastocyst.cavity(life, look, hours) if hours >= life.t_sb else []
    if cavities:
        bodies += _faded(blastocyst.blastocyst(life, look, hours, inner), handed_over)
        bodies += cavities
    pressed = 0.7 * ramp(swollen, 1.04, 1.25)
    bodies += _faded(fragments(life, look, hours, inner), 1 - pressed)
    hatched = blastocyst.hatched(life, look, hours, outer)
    heaped = rubble(life, look, hours)
    crowding = ramp(life.cells(hours), 1, 12) + 0.2 * cleavage.compaction(life, hours)
    crowding *= 1 - look.optics.bright_field * cleavage.merging(life, look, hours) * (1 - formed)
    crowding += 0.4 * handed_over * (1 - ramp(swollen, 1.04, 1.2))
    return Scene(
        look=look,
        hours=hours,
        centre=_centre(look, hours, outer),
        inner_radius=inner,
        outer_radius=outer,
        cells=cells if hours < life.t_m else [],
        pronuclei=pronuclei,
        cavities=cavities,
        hatched=hatched,
        rubble=heaped,
        bodies=bodies + heaped + hatched,
        unevenness=0.25 + look.mottling * (0.4 * crowding + 0.5 * cleavage.decay(life, hours)),
        coarseness=look.mottling * (0.55 + 0.4 * crowding + 0.12 * cleavage.decay(life, hours)),
    )


def light_through_cells(scene: Scene) -> Plane:
    """Give the share of light that passes each pixel of the square around the cells."""
    look, optics = scene.look, scene.look.optics
    canvas = scene.blank_canvas()
    for body in scene.bodies:
        canvas.add(body)
    thickness, defocused, granular, membranes, shadows = canvas.project(optics.defocus)
    cytoplasm = np.tanh(np.abs(granular) * (1 / 9))
    # Nuclei hold no granules, and while they show, the granules draw back from the surface.
    clear = np.zeros_like(cytoplasm)
    for nucleus in scene.pronuclei:
        if footprint := canvas.footprint(nucleus):
            clear[footprint[0]] += np.tanh(4 * dome(footprint[1]))
    if scene.pronuclei:
        clear = np.minimum(cv2.blur(clear, (5, 5)), 1)
        cytoplasm *= 1 - (0.7 + 0.25 * math.sin(look.phase * 29)) * clear
        cytoplasm *= 1 + look.halo * 0.7 * np.tanh((granular / granular.max() - 0.6) * 9)

    # A young cavity is fluid, and so smooth, with little to be seen through it.
    for cavity in scene.cavities:
        if footprint := canvas.footprint(cavity):
            window, fluid = footprint[0], np.tanh(4 * dome(footprint[1])) * cavity.membrane**0.3
            cytoplasm[window] *= 1 - 0.9 * fluid
            membranes[window] *= 1 - 0.7 * fluid**4
            thickness[window] += (
                cv2.blur(thickness[window], (11, 11)) - thickness[window]
            ) * fluid**4

    # Cytoplasm streams, so its texture is cut from a slowly moving place; the zona's stays put.
    across = 0.5 + 0.3 * math.sin(look.phase * 11) + 0.03 * look.sway(scene.hours, 23)
    down = 0.5 + 0.3 * math.sin(look.phase * 17) + 0.03 * look.sway(scene.hours, 31)
    grains = granules(optics, 0.9, canvas.side, across, down)
    lumps = noise_patch(2.0, canvas.side, down, across)
    clouds = noise_patch(5.5, canvas.side, across, down)
    # Whatever is seen through other cells is softened: their edges become shadows.
    turbidity = 0.2 if len(scene.cells) == 1 else look.turbidity
    clarity = np.exp(np.maximum(thickness - 8, 0) * (-turbidity / 30))
    softened = cv2.blur(thickness, (look.haze, look.haze) if scene.cells[1:] else (5, 5))
    thickness = softened + (thickness - softened) * clarity
    thickness += lumps * cytoplasm * (0.5 * scene.coarseness)
    thickness += clouds * np.tanh(defocused * 0.1 + 0.3 * cytoplasm) * (1.3 * scene.coarseness)

    for heap in scene.rubble:
        if footprint := canvas.footprint(heap):
            window, field = footprint
            pieces = np.abs(noise_patch(3.2, canvas.side, across, down)[window] + lumps[window] / 2)
            thickness[window] += (
                np.sqrt(pieces + 0.05) * np.tanh(3 * dome(field)) * (4 + look.phase)
            )

    # A membrane in focus is a dark line between bright fringes.
    membranes *= clarity * cv2.addWeighted(clouds, 0.35, lumps, 0.15, 1.2)
    fringes = cv2.blur(membranes, (7, 7))
    shade: Plane = cv2.addWeighted(membranes, optics.outline, fringes, -0.75 * optics.outline, 0)
    shade = cv2.scaleAdd(shadows * np.sqrt(clarity), optics.shadow, shade)
    lit = slope_towards(cv2.blur(membranes, (3, 3)), optics.light_angle)
    shade = cv2.scaleAdd(lit, optics.glint * math.copysign(3, look.focal_height), shade)
    shade = cv2.scaleAdd(clear, 0.11 * math.sin(look.phase * 23), shade)
    # A cell is also a small lens that gathers light from around it.
    gathered = np.tanh((thickness - cv2.blur(thickness, (13, 13))) * 0.3)
    shade = cv2.scaleAdd(gathered, -optics.lensing, shade)
    shade = cv2.scaleAdd(np.tanh(thickness * (1 / 45)), look.darkness, shade)
    if optics.bright_field:
        # Cells out of focus show as soft light and dark patches, and cytoplasm dims the light.
        broad = np.tanh((defocused - cv2.blur(defocused, (25, 25))) * 0.2)
        shade = cv2.scaleAdd(broad, 0.4 * optics.lensing * math.sin(look.phase * 41), shade)
        shade = cv2.scaleAdd(
            np.tanh(granular * (1 / 35)), 0.2 + 0.2 * math.sin(look.phase * 43), shade
        )
    grain = optics.grain * (0.07 + 0.025 * scene.coarseness)
    speckle = cv2.addWeighted(grains, grain, lumps, 0.06 * scene.coarseness, 0)
    # Granules gather in patches, which are darker as well as rougher.
    clumping: Plane = np.maximum(noise_patch(14, canvas.side, down, across), 0) * scene.coarseness
    shade += cytoplasm * (speckle + clumping * (0.9 * speckle + 0.08))

    light = transmission(thickness, shade, optics)
    return seen_through(light, defocused, optics.bending) if optics.bending else light


def _faded(bodies: list[Body], weight: float) -> list[Body]:
    if weight == 1:
        return bodies
    return [
        body._replace(thickness=body.thickness * weight, membrane=body.membrane * weight)
        for body in bodies
    ]


def _centre(look: Appearance, hours: float, radius: float) -> tuple[int, int]:
    out = max(0.0, look.well_radius + 8 - radius) * look.offset
    bearing = look.bearing + 0.2 * look.sway(hours, 90)
    x, y = look.well_centre
    return round(x + out * math.cos(bearing)), round(y + out * math.sin(bearing))
