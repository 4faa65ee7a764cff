"""Real frames as other instruments might have taken them: shared by the tests and the benchmark."""

from typing import NamedTuple

import cv2
import numpy as np

from embryostream.inference.morphology.outlines import in_pixels
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import decode_grey
from support.judging import GROUP_OF_STAGE, UNOCCUPIED, encoded, grey, run_of


class Placed(NamedTuple):
    image: np.ndarray
    x: float
    y: float
    radius: float


def occupied_frames(real_data, every=1):
    """Give the paths of all real frames of an embryo in a well, thinning the long recordings."""
    sparse = sorted(real_data.glob("nantes/sparse/*/*.jpeg"))
    paths = [path for path in sparse if (path.parent.name, run_of(path)) not in UNOCCUPIED]
    paths += sorted(real_data.glob("cleavage-polygons/*.JPG"))
    paths += sorted(real_data.glob("stork-planes/*_0_*.jpg"))
    paths += sorted(real_data.glob("stork-v/*/*.jpg"))[::every]
    return paths + sorted(real_data.glob("nantes/sequences/*/*.jpeg"), key=run_of)[::every]


def placed(jpeg, row):
    zona = np.array(dict(in_pixels(row["sight"]))["zona"], np.float32)
    (x, y), radius = cv2.minEnclosingCircle(zona)
    return Placed(decode_grey(jpeg), x, y, radius)


def _floor(frame):
    """Give the grey level just outside the zona, leaving out the well's wall."""
    rows, columns = np.indices(frame.image.shape)
    out = np.hypot(columns - frame.x, rows - frame.y) / frame.radius
    return np.median(frame.image[(out > 1) & (out < 1.25)])


def _laid(frame, rng, width, height, scale, fill=None):
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    image = cv2.resize(frame.image, None, fx=scale, fy=scale, interpolation=how)
    canvas = np.full((height, width), _floor(frame) if fill is None else fill, np.uint8)
    top, left = rng.integers(np.subtract(canvas.shape, image.shape) * 0.93 + 1)
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return Placed(canvas, left + frame.x * scale, top + frame.y * scale, frame.radius * scale)


def shrunk(frame, rng):
    return _laid(frame, rng, 1280, 960, 0.15 * 960 / (2 * frame.radius))


def shrunk_with_its_well(frame, rng):
    return _laid(frame, rng, 2000, 2000, 0.15 * 2000 / len(frame.image), rng.choice((0, 128)))


def cropped(frame, rng):
    corner = np.array([frame.x, frame.y]) - frame.radius
    (left, top), (right, bottom) = np.rint([corner, corner + 2 * frame.radius]).clip(0).astype(int)
    image = frame.image[top:bottom, left:right]
    return Placed(image, frame.x - left, frame.y - top, frame.radius)


def off_centre(frame, rng):
    side = len(frame.image)
    top, left = (rng.integers(2, size=2) * side * 0.6).astype(int).tolist()
    more = round(0.6 * side)
    image = cv2.copyMakeBorder(
        frame.image, top, more - top, left, more - left, cv2.BORDER_REPLICATE
    )
    return Placed(image, frame.x + left, frame.y + top, frame.radius)


def without_rim(frame, rng):
    rows, columns = np.indices(frame.image.shape)
    out = np.hypot(columns - frame.x, rows - frame.y) / frame.radius
    kept = ((1.12 - out) / 0.08).clip(0, 1)
    return frame._replace(image=grey(frame.image * kept + _floor(frame) * (1 - kept)))


def tinted(frame, rng):
    return frame._replace(image=grey(frame.image[..., None] * rng.uniform(0.6, 1.15, 3)))


def not_square(frame, rng):
    side = len(frame.image)
    width, height = rng.permutation([round(side * rng.choice((4 / 3, 16 / 9, 2.5))), side])
    return _laid(frame, rng, width, height, 1)


def all_at_once(frame, rng):
    return tinted(shrunk(without_rim(frame, rng), rng), rng)


CHANGES = (
    shrunk,
    shrunk_with_its_well,
    cropped,
    off_centre,
    without_rim,
    tinted,
    not_square,
    all_at_once,
)


class Outcome(NamedTuple):
    qualities: np.ndarray
    found: float
    """The share that are good, with the zona's centre within a quarter of its radius."""
    same_group: float


def groups_of(table):
    return GROUP_OF_STAGE[1 + table["sight"]["stage"][:, 1:-1].argmax(1)]


def outcome(encoder, jpegs, before, change):
    """`before` holds the rows of the frames as they are, which must all be good."""
    rng = np.random.default_rng(0)
    changed = [change(placed(*pair), rng) for pair in zip(jpegs, before, strict=True)]
    after = encoder.embed([encoded(frame.image) for frame in changed])
    found = after["quality"] == Quality.GOOD
    for row in np.flatnonzero(found):
        centre = np.mean(dict(in_pixels(after["sight"][row]))["zona"], axis=0)
        found[row] = np.hypot(*centre - changed[row][1:3]) < changed[row].radius / 4
    same = found & (groups_of(after) == groups_of(before))
    return Outcome(after["quality"], found.mean(), same.mean())
