"""How instruments, dishes and wells differ in the picture they make."""

import math
from dataclasses import dataclass, replace

import numpy as np

# Scenes are drawn at this size, and every length in the simulator is in its pixels.
SCENE = 500


@dataclass(frozen=True)
class Instrument:
    number: int
    size: int
    wells: int
    captions: bool  # whether it burns the well number and the hours into the frame
    light_angle: float  # radians clockwise from the right, towards the bright side of the rim
    exposure: float  # the grey level of a well's floor
    bright_field: bool = False  # or else relief contrast, lit from one side
    rim: bool = True  # whether the well's wall is in view; such a frame is the scene itself
    field: float = SCENE  # the frame's height, in the scene's pixels
    aspect: float = 1.0  # its width over its height


@dataclass(frozen=True)
class Optics:
    bright_field: bool
    light_angle: float
    exposure: float
    zoom: float
    relief: float  # strength of the Hoffman shading
    flattening: float  # the share of broad shading that is lost
    edge_loss: float  # darkness of steep edges
    gamma: float
    outline: float  # darkness of membranes in focus
    lensing: float  # how much light a cell out of focus gathers
    glint: float  # how bright a membrane's lit side is
    shadow: float  # darkness of membranes out of focus
    defocus: float  # the blur of what lies just off the focal plane, in pixels
    bending: float  # how far cells displace what is seen through them
    streak: float  # blur across the light, along the condenser's slit
    grain: float
    blur: float
    noise: float  # in grey levels
    jpeg_quality: int


def draw_instrument(rng: np.random.Generator, number: int) -> Instrument:
    large = rng.random() < 0.12
    usual_angle = math.pi if large or rng.random() < 0.15 else -math.pi / 2
    return Instrument(
        number=number,
        size=800 if large else 500,
        wells=16 if large else 12,
        captions=rng.random() < (0.7 if large else 0.25),
        light_angle=usual_angle if rng.random() < 0.75 else rng.uniform(-math.pi, math.pi),
        exposure=rng.uniform(125, 190) if large else log_uniform(rng, 55, 165),
    )


def other_maker(rng: np.random.Generator, instrument: Instrument) -> Instrument:
    """Give an instrument other optics than an EmbryoScope's."""
    bright_field, rim = rng.random() < 0.7, rng.random() < 0.2
    field = SCENE if rim else log_uniform(rng, 370, 2400)
    return replace(
        instrument,
        size=960 if field > 900 else int(rng.choice((384, 480, 600))),
        light_angle=rng.uniform(-math.pi, math.pi),
        exposure=rng.uniform(95, 195),
        bright_field=bright_field,
        rim=rim,
        field=field,
        aspect=1.0 if rim else float(rng.choice((1, 5 / 4, 4 / 3, 4 / 3, 16 / 9))),
    )


def draw_optics(rng: np.random.Generator, instrument: Instrument) -> Optics:
    """Draw one well's optics. Siblings differ too, so a model cannot lean on any one look."""
    exposure = min(200, instrument.exposure * log_uniform(rng, 0.85, 1.18))
    optics = Optics(
        bright_field=instrument.bright_field,
        light_angle=instrument.light_angle + rng.normal(0, 0.12),
        exposure=exposure,
        zoom=rng.uniform(0.93, 1.14) * (1.06 if instrument.size > SCENE else 1),
        relief=log_uniform(rng, 0.6, 1.7),
        flattening=rng.uniform(0.0, 0.75),
        edge_loss=rng.uniform(0.2, 0.9),
        gamma=log_uniform(rng, 0.8, 1.25) * min(1, 125 / exposure),  # or it would burn out
        outline=log_uniform(rng, 0.35, 1.4),
        lensing=rng.uniform(0.0, 0.55),
        glint=max(0.0, rng.uniform(-0.4, 1.2)),
        shadow=rng.uniform(0.0, 1.3),
        defocus=log_uniform(rng, 1.2, 3.0),
        bending=max(0.0, rng.uniform(-1.5, 5)),
        streak=rng.uniform(0.2, 1.6),
        grain=log_uniform(rng, 0.6, 2.0),
        blur=log_uniform(rng, 0.55, 1.25),
        noise=log_uniform(rng, 0.4, 1.6) * math.sqrt(instrument.exposure / 120),
        jpeg_quality=int(rng.integers(70, 93)),
    )
    if not instrument.bright_field:
        return optics
    # With light from all round, only edges, granules and the cells' own lenses make contrast.
    return replace(
        optics,
        relief=max(0.0, rng.uniform(-0.3, 0.3)),
        edge_loss=rng.uniform(0.1, 0.9),
        gamma=log_uniform(rng, 0.45, 1.15),
        outline=log_uniform(rng, 0.3, 1.3),
        lensing=rng.uniform(0.1, 0.8),
        glint=0.0,
        streak=0.0,
        grain=log_uniform(rng, 0.3, 1.8),
        blur=log_uniform(rng, 0.6, 1.7),
    )


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
