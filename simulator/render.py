"""Frames and their true masks. Each is a pure function of the embryo and the hour."""

import cv2
import numpy as np
import simplejpeg

from embryostream.schemas.messages import SIMULATION_MARK
from embryostream.schemas.morphology import IN_WELL, INSIDE_ZONA, OUTSIDE_WELL, ZONA, Masks
from embryostream.simulator.appearance import Stream, appearance_of
from embryostream.simulator.camera import photographed, placed_mask
from embryostream.simulator.canvas import Body
from embryostream.simulator.cohort import Embryo
from embryostream.simulator.debris import overlap
from embryostream.simulator.optics import SCENE
from embryostream.simulator.scene import Scene, compose, light_through_cells
from embryostream.simulator.textures import Plane, add_sensor_noise
from embryostream.simulator.well import distance_outside, empty_well

SIZES = range(200, 1025)


def render_scene(embryo: Embryo, hours: float) -> Plane:
    """Draw the embryo and what is near it, at SCENE pixels and with no camera's faults."""
    look = appearance_of(embryo.seed, embryo.instrument)
    picture = empty_well(look).copy()
    if hours <= embryo.removed_at:
        scene = compose(embryo.development, look, hours)
        for light in (scene.zona.light, light_through_cells(scene)):
            window, passing = overlap(picture, scene.centre, light)
            picture[window] = cv2.multiply(picture[window], passing, dtype=cv2.CV_8U)
    return picture


def render(embryo: Embryo, hours: float, size: int | None = None) -> Plane:
    """Draw a frame in 8-bit grey, as high as its instrument's unless `size` is given."""
    look, fault = appearance_of(embryo.seed, embryo.instrument), embryo.fault_at(hours)
    picture = render_scene(embryo, hours)
    if fault == "blurred":
        picture = cv2.GaussianBlur(picture, (0, 0), 9)
    frame = photographed(picture, look, hours, size or embryo.instrument.size)

    rng = look.rng(Stream.FRAME, round(hours * 3600), 1)
    lamp = rng.normal(1, 0.012) * (0.06 if fault == "dark" else 1)
    frame = add_sensor_noise(rng, frame, lamp, look.optics.noise)
    if embryo.instrument.captions:
        _caption(frame, f"Well {embryo.well}", right=False)
        _caption(frame, f"{hours:.1f} h", right=True)
    return frame


def render_jpeg(embryo: Embryo, hours: float, size: int | None = None) -> bytes:
    quality = appearance_of(embryo.seed, embryo.instrument).optics.jpeg_quality
    frame = render(embryo, hours, size)[:, :, None]
    jpeg = bytes(simplejpeg.encode_jpeg(frame, quality, "GRAY", "Gray"))
    after_header = 4 + int.from_bytes(jpeg[4:6])
    comment = b"\xff\xfe" + (len(SIMULATION_MARK) + 2).to_bytes(2) + SIMULATION_MARK
    return jpeg[:after_header] + comment + jpeg[after_header:]


def render_masks(embryo: Embryo, hours: float, size: int | None = None) -> Masks:
    """Give the truth for the frame that `render` draws from the same arguments."""
    look = appearance_of(embryo.seed, embryo.instrument)
    height = size or embryo.instrument.size
    return Masks(*(placed_mask(mask, look, hours, height) for mask in scene_masks(embryo, hours)))


def scene_masks(embryo: Embryo, hours: float) -> Masks:
    """Give the truth for the picture that `render_scene` draws."""
    look = appearance_of(embryo.seed, embryo.instrument)
    zona = np.full((SCENE, SCENE), IN_WELL, np.uint8)
    if embryo.instrument.rim:
        zona[distance_outside(look) >= 0] = OUTSIDE_WELL
    cells, pronuclei = np.zeros_like(zona), np.zeros_like(zona)
    if hours <= embryo.removed_at:
        scene = compose(embryo.development, look, hours)
        window, within = overlap(zona, scene.centre, scene.zona.within)
        zona[window][within] = ZONA
        zona[window][overlap(zona, scene.centre, scene.zona.wall > 0)[1]] = INSIDE_ZONA
        zona[_instances(scene, scene.hatched[:1]) > 0] = INSIDE_ZONA
        cells = _instances(scene, scene.cells if len(scene.cells) <= 8 else [])
        pronuclei = _instances(scene, scene.pronuclei)
    return Masks(zona, cells, pronuclei)


def _instances(scene: Scene, bodies: list[Body]) -> Plane:
    canvas = scene.blank_canvas()
    bits = np.zeros((canvas.side, canvas.side), np.uint8)
    for index, body in enumerate(bodies):
        if footprint := canvas.footprint(body):
            bits[footprint[0]][footprint[1] > 0] |= 1 << index
    mask = np.zeros((SCENE, SCENE), np.uint8)
    window, inside = overlap(mask, scene.centre, bits)
    mask[window] = inside
    return mask


def _caption(frame: Plane, text: str, *, right: bool) -> None:
    size = len(frame)
    scale = 0.16 + size / 3600
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    left = round(0.965 * frame.shape[1]) - width if right else round(0.02 * size)
    baseline = size - min(13, round(0.026 * size))
    cv2.rectangle(frame, (left - 1, baseline - height - 1), (left + width, baseline + 1), 255, -1)
    cv2.putText(frame, text, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, scale, 0, 1, cv2.LINE_AA)
