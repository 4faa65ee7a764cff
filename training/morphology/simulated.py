"""An endless, seeded supply of simulated lessons, with rare stages and flaws made common."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from torch.utils.data import IterableDataset, get_worker_info

from embryostream.schemas.morphology import EMPTY, EVENTS, UNKNOWN
from embryostream.simulator.appearance import appearance_of
from embryostream.simulator.cohort import Embryo, draw_cohort
from embryostream.simulator.fragments import fragment_share
from embryostream.simulator.optics import SCENE, draw_instrument, log_uniform, other_maker
from embryostream.simulator.render import render_scene, scene_masks
from embryostream.simulator.strangers import stranger, with_stranger
from embryostream.training.morphology.lessons import Circle, Lesson, extent_in, lesson

FIRST_SEED = 10**9
"""Far from the seeds that people type, so that a simulated export is new to the network."""
FRAMES_PER_EMBRYO = 5
"""Frames of one embryo share the drawing of its well, which is the slow part."""
OTHER_OPTICS = 0.45
VACATED = 169.0
"""An hour at which every well is empty."""
# How often each phase is drawn: before tPNa, then from each event on.
_PHASE_WEIGHTS = np.array([3, 8, 3, 12, 4, 12, 5, 5, 5, 11, 9, 10, 11, 6, 6], float)
_FRAGMENT_SHARES = 0, 0.05, 0.15, 0.3
"""Those that score 0, 1, 2 and 3."""


class SimulatedLessons(IterableDataset[Lesson[NDArray[Any]]]):
    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __iter__(self) -> Iterator[Lesson[NDArray[Any]]]:
        worker = get_worker_info()
        if worker:
            cv2.setNumThreads(1)
        rng = np.random.default_rng([self._seed, worker.id if worker else 0])
        for embryo in varied_embryos(rng):
            yield from _lessons(rng, embryo)


def varied_embryos(rng: np.random.Generator) -> Iterator[Embryo]:
    while True:
        for cycle in draw_cohort(10, FIRST_SEED + int(rng.integers(2**40)), faults=0):
            yield from (_varied(rng, embryo) for embryo in cycle.embryos)


def _varied(rng: np.random.Generator, embryo: Embryo) -> Embryo:
    life = embryo.development
    if rng.random() < 0.45:
        life = replace(life, fragmentation=rng.uniform(0.08, 0.42))
    if rng.random() < 0.35:
        life = replace(life, asymmetry=log_uniform(rng, 0.06, 0.2))
    if life.pronuclei and rng.random() < 0.06:
        life = replace(life, pronuclei=int(rng.choice((1, 3))))
    instrument = draw_instrument(rng, 0)
    if rng.random() < OTHER_OPTICS:
        instrument = other_maker(rng, instrument)
    return replace(embryo, development=life, instrument=instrument, removed_at=168)


def moments(rng: np.random.Generator, embryo: Embryo, most: int) -> Iterator[tuple[float, int]]:
    """Choose hours at which to draw an embryo, each with its phase."""
    life = embryo.development
    starts = np.array([0, *life.event_times()])
    ends = np.minimum.accumulate(np.append(starts[1:], 168)[::-1])[::-1].clip(max=168)
    ends = np.minimum(ends, starts + 36)
    weights = _PHASE_WEIGHTS * (starts < ends)
    # An embryo that stops early has few phases to show, and would crowd out the later ones.
    frames = math.ceil(most * weights.sum() / _PHASE_WEIGHTS.sum())
    for phase in rng.choice(len(weights), frames, p=weights / weights.sum()).tolist():
        yield rng.uniform(starts[phase], ends[phase]), phase


def _lessons(rng: np.random.Generator, embryo: Embryo) -> Iterator[Lesson[NDArray[Any]]]:
    for hours, phase in moments(rng, embryo, FRAMES_PER_EMBRYO):
        yield _occupied(rng, embryo, hours, phase)
    if rng.random() < 0.36:
        # Wherever the finder may be mistaken: on debris, on a whole well, or on something round.
        well, radius = render_scene(embryo, VACATED), log_uniform(rng, 35, 240)
        if (luck := rng.random()) < 0.33:
            x, y = rng.normal(SCENE / 2, (SCENE / 2 - radius) / 2.5, 2)
            yield lesson(well, Circle(x, y, radius), EMPTY, masks=scene_masks(embryo, VACATED))
        else:
            picture = with_stranger(rng, well) if luck < 0.48 else stranger(rng)
            x, y = rng.normal(SCENE / 2, 15, 2)
            yield lesson(picture, Circle(x, y, rng.uniform(90, 200)), UNKNOWN)


def _as_saved(rng: np.random.Generator, picture: NDArray[Any], extent: Circle) -> NDArray[Any]:
    """Lose what a real frame may: pixels, JPEG's finest detail, or a part beyond its edge."""
    if rng.random() < 0.5:
        coarse = log_uniform(rng, 66, 170) / (2 * extent.radius) if rng.random() < 0.4 else 1
        small = cv2.resize(picture, (round(SCENE * coarse),) * 2, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
        picture = cv2.resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)), (SCENE, SCENE))
    if rng.random() < 0.15:
        reaches = extent.radius * rng.uniform(0.75, 1.25, (2, 2)) * (-1, 1)
        columns, rows = (
            np.arange(SCENE).clip(*np.rint(centre + reach).astype(int))
            for centre, reach in zip(extent[:2], reaches, strict=True)
        )
        picture = picture[rows][:, columns]
    return picture


def _occupied(
    rng: np.random.Generator, embryo: Embryo, hours: float, phase: int
) -> Lesson[NDArray[Any]]:
    life, masks = embryo.development, scene_masks(embryo, hours)
    extent = extent_in(masks.zona)
    share = fragment_share(life, appearance_of(embryo.seed, embryo.instrument), hours)
    fragmentation = float(np.interp(share, _FRAGMENT_SHARES, range(4)))
    graded = phase > EVENTS.index("tB")
    pronuclei = life.pronuclei if phase == 1 else 0
    return lesson(
        _as_saved(rng, render_scene(embryo, hours), extent),
        extent,
        phase=phase,
        masks=masks,
        pronucleus_counts=tuple(count == pronuclei for count in range(4)),
        measures=(
            fragmentation if phase <= EVENTS.index("tM") else np.nan,
            life.icm if graded else np.nan,
            life.te if graded else np.nan,
        ),
    )
