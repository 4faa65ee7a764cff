"""The traits that make one embryo look unlike another and say nothing of its chances."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

from embryostream.simulator.optics import SCENE, Instrument, Optics, draw_optics, log_uniform


class Stream(IntEnum):
    """Each part draws from its own stream, so none depends on which others were drawn."""

    APPEARANCE = 0
    WELL = 1
    PACKING = 2
    NUCLEI = 3
    FRAGMENTS = 4
    INCLUSIONS = 5
    TROPHECTODERM = 6
    INNER_MASS = 7
    CAVITY = 8
    HATCHING = 9
    FRAME = 10
    CELLS = 11
    CORONA = 12
    MORULA = 13
    BLEBS = 14
    FLOOR = 15
    PLACE = 16
    LOBES = 17


@dataclass(frozen=True)
class Appearance:
    seed: int
    instrument: Instrument
    optics: Optics
    well_centre: tuple[float, float]
    well_radius: float
    offset: float  # 0 in the middle of the well, 1 against its wall
    bearing: float
    egg_radius: float
    zona_radius: float  # inner
    zona_width: float
    zona_density: float
    zona_grain: float
    oval: float
    oval_angle: float
    darkness: float
    mottling: float
    turbidity: float  # how much its cells hide those behind them
    refraction: float  # optical thickness of a cell over its radius
    squeeze: float  # how far its blastomeres abut rather than overlap
    spread: float  # how far its blastomeres flatten and widen
    litter: float  # granules under the zona
    focal_height: float  # in zona radii above the equator
    depth_of_field: float
    compaction: float  # how far the cells of its morula merge
    adhesion: float  # how far its blastomeres flatten against each other before that
    pliancy: float  # how far they stray from round
    tilt: float  # how steeply its first division runs towards the objective
    stacking: float  # the same for its later divisions
    haze: int  # the blur of what is seen through other cells, in pixels
    piling: float  # the share of its fragments that lie in one heap
    halo: float  # how far granules draw back from the zygote's surface
    te_cells: float  # scales the count of its trophectoderm cells until it expands
    phase: float  # of its slow movements
    zona_contrast: float  # near 0, the zona can hardly be seen
    rounding: float  # how far its morula rounds off before a cavity opens
    fleshiness: float  # how thick and granular the cells over its cavity are
    filling: float  # how far its early blastocyst swells towards the zona

    def rng(self, stream: Stream, *more: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *more])

    def sway(self, hours: float, period: float) -> float:
        """Wander smoothly between -1 and 1."""
        turn = math.tau * hours / period + self.phase * period
        return 0.65 * math.sin(turn) + 0.35 * math.sin(2.7 * turn + self.phase)


@lru_cache(maxsize=1024)
def appearance_of(seed: int, instrument: Instrument) -> Appearance:
    rng = np.random.default_rng([seed, Stream.APPEARANCE])
    optics = draw_optics(rng, instrument)
    egg_radius = rng.normal(90, 4) * optics.zoom
    return Appearance(
        seed=seed,
        instrument=instrument,
        optics=optics,
        well_centre=(rng.normal(SCENE / 2, 12), rng.normal(SCENE / 2, 14)),
        well_radius=rng.uniform(198, 218) * math.sqrt(optics.zoom),
        offset=min(1.0, rng.uniform(0.1, 1.25)) * (1 if instrument.rim else 0.1),
        bearing=rng.uniform(0, math.tau),
        egg_radius=egg_radius,
        zona_radius=egg_radius * rng.uniform(1.03, 1.22),
        zona_width=rng.uniform(18, 36) * optics.zoom,
        zona_density=log_uniform(rng, 0.05, 0.3),
        zona_grain=log_uniform(rng, 0.3, 1.2),
        oval=1 + abs(rng.normal(0, 0.04)),
        oval_angle=rng.uniform(0, math.tau),
        darkness=rng.uniform(-0.04, 0.4),
        mottling=log_uniform(rng, 0.45, 2.0),
        turbidity=log_uniform(rng, 0.25, 3.0),
        refraction=rng.uniform(0.7, 1.5),
        squeeze=min(1.0, rng.uniform(0.1, 1.3)),
        spread=rng.uniform(0.92, 1.13),
        litter=log_uniform(rng, 0.04, 0.5),
        focal_height=rng.normal(0, 0.25),
        depth_of_field=rng.uniform(0.15, 0.5),
        compaction=min(1.0, rng.uniform(0.7 if instrument.bright_field else 0.45, 1.1)),
        adhesion=rng.random(),
        pliancy=log_uniform(rng, 0.5, 2.2),
        tilt=log_uniform(rng, 0.12, 1.3),
        stacking=rng.uniform(0.2, 1.0),
        haze=int(rng.choice((5, 5, 9, 13))),
        piling=rng.uniform(0.2, 1),
        halo=max(0.0, rng.uniform(-0.3, 1)),
        te_cells=rng.uniform(0.65, 1.7),
        phase=rng.uniform(0, math.tau),
        zona_contrast=log_uniform(rng, *((0.25, 2.2) if instrument.bright_field else (0.6, 1.3))),
        rounding=float(np.clip(rng.uniform(-0.3, 1.5), 0, 1)),
        fleshiness=max(0.0, rng.uniform(-1, 1)),
        filling=float(np.clip(rng.uniform(-0.6, 2.2), -0.4, 1.5)),
    )
