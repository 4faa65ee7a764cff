"""A changing pool of drawn scenes. Drawing one takes far longer than making a lesson of it."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from embryostream.simulator.appearance import appearance_of
from embryostream.simulator.debris import debris
from embryostream.simulator.optics import SCENE
from embryostream.simulator.render import render_scene, scene_masks
from embryostream.simulator.strangers import stranger, with_stranger
from embryostream.simulator.textures import Plane
from embryostream.training.morphology.lessons import Circle, extent_in
from embryostream.training.morphology.simulated import VACATED, moments, varied_embryos

_SIDE = 300
_LESSONS_PER_SCENE = 24
_MOST_OF_A_KIND = 3000


class Scene(NamedTuple):
    kind: str  # embryo, empty or stranger
    picture: Plane
    zona: Plane
    subject: Circle  # the embryo, or else the well
    floor: float  # its grey level
    rim: bool


class ScenePool:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._lessons = rng, 0
        kinds = "embryo", "bare embryo", "empty", "well", "stranger"
        self._scenes = {kind: deque[Scene](maxlen=_MOST_OF_A_KIND) for kind in kinds}
        self._debris = deque[Plane](maxlen=_MOST_OF_A_KIND)
        self._fresh = self._drawn()
        while not (all(self._scenes.values()) and self._debris):
            self._add(next(self._fresh))

    def refresh(self) -> None:
        """Count a lesson. Scenes come quickly at first, so that the pool is soon varied."""
        self._lessons += 1
        if self._lessons % min(_LESSONS_PER_SCENE, 4 + self._lessons // 1000) == 0:
            self._add(next(self._fresh))

    def pick(self, kind: str) -> Scene:
        """A "bare embryo" has no rim in view, and a "well" is an empty one that has."""
        scenes = self._scenes[kind]
        return scenes[int(self._rng.integers(len(scenes)))]

    def debris(self, count: int) -> list[Plane]:
        return [self._debris[index] for index in self._rng.integers(len(self._debris), size=count)]

    def _add(self, scene: Scene) -> None:
        self._scenes[scene.kind].append(scene)
        if (scene.kind, scene.rim) in (("embryo", False), ("empty", True)):
            self._scenes["well" if scene.rim else "bare embryo"].append(scene)

    def _drawn(self) -> Iterator[Scene]:
        rng = self._rng
        for embryo in varied_embryos(rng):
            look = appearance_of(embryo.seed, embryo.instrument)
            setting = look.optics.exposure, embryo.instrument.rim
            # What has hatched is rare in a recording, and easily taken for debris.
            hatching = (embryo.development.t_hb + rng.uniform(3, 25, 2)).tolist()
            usual = [hours for hours, _ in moments(rng, embryo, 3)]
            for hours in usual + [hours for hours in hatching if hours < embryo.removed_at]:
                zona = scene_masks(embryo, hours).zona
                yield _shrunk(
                    "embryo", render_scene(embryo, hours), zona, extent_in(zona), *setting
                )
            well, floor = render_scene(embryo, VACATED), scene_masks(embryo, VACATED).zona
            middle = Circle(*look.well_centre, look.well_radius)
            yield _shrunk("empty", well, floor, middle, *setting)
            if rng.random() < 0.5:
                other = with_stranger(rng, well) if rng.random() < 0.25 else stranger(rng)
                whole = Circle(SCENE / 2, SCENE / 2, 0.42 * SCENE)
                yield _shrunk("stranger", other, floor, whole, float(other.mean()) + 10, False)
            if rng.random() < 0.3:
                self._debris.extend(debris(rng, look.optics))


def _shrunk(
    kind: str, picture: Plane, zona: Plane, subject: Circle, floor: float, rim: bool
) -> Scene:
    return Scene(
        kind,
        cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA),
        cv2.resize(zona, (_SIDE, _SIDE), interpolation=cv2.INTER_NEAREST_EXACT),
        Circle(*(length * _SIDE / SCENE for length in subject)),
        floor,
        rim,
    )
