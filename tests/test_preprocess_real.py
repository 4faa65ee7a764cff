"""Preprocessing on real frames, as they are and altered."""

import json

import cv2
import numpy as np
import pytest

from embryostream.inference.preprocess import Prepared, inspect, prepare
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import decode_grey

# Model-labelled.
UNOCCUPIED = {
    ("MJ402-10", 472): Quality.EMPTY,
    ("MJ402-10", 493): Quality.EMPTY,
    ("MJ402-10", 498): Quality.EMPTY,
    ("CF946-6", 331): Quality.EMPTY,
    ("CF946-6", 300): Quality.NO_WELL,
}


def run_of(path):
    return int(path.stem.rpartition("RUN")[2])


def grey(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


CHANGES = {
    "flipped": lambda image: cv2.flip(image, 0),
    "turned": lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE),
    "darker": lambda image: grey(image * 0.5),
    "brighter": lambda image: grey(image * 1.2),
    "noisier": lambda image: grey(image + np.random.default_rng(0).normal(0, 5, image.shape)),
    "compressed": lambda image: decode_grey(
        cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1].tobytes()
    ),
    "smaller": lambda image: cv2.resize(image, (300, 300), interpolation=cv2.INTER_AREA),
    "larger": lambda image: cv2.resize(image, (1100, 1100), interpolation=cv2.INTER_CUBIC),
}


@pytest.fixture(scope="module")
def sparse(real_data):
    paths = sorted(real_data.glob("nantes/sparse/*/*.jpeg"))
    return {(path.parent.name, run_of(path)): path for path in paths}


@pytest.fixture(scope="module")
def occupied(real_data, sparse):
    return [
        *(path for key, path in sparse.items() if key not in UNOCCUPIED),
        *sorted(real_data.glob("cleavage-polygons/*.JPG")),
        *sorted(real_data.glob("stork-planes/*_0_*.jpg")),
        *sorted(real_data.glob("stork-v/*/*.jpg")),
        *sorted(real_data.glob("nantes/sequences/*/*.jpeg")),
    ]


@pytest.fixture(scope="module")
def varied(occupied):
    return [decode_grey(path.read_bytes()) for path in occupied[:120:4]]


def test_every_occupied_well_is_good(occupied):
    assert len(occupied) > 800
    assert [path for path in occupied if not isinstance(prepare(path.read_bytes()), Prepared)] == []


def test_wells_without_an_embryo_are_named(sparse):
    assert {key: prepare(sparse[key].read_bytes()) for key in UNOCCUPIED} == UNOCCUPIED


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_harmless_change_keeps_the_verdict(varied, sparse, change):
    assert {inspect(change(image))[0] for image in varied} == {Quality.GOOD}
    for key, quality in UNOCCUPIED.items():
        assert inspect(change(decode_grey(sparse[key].read_bytes())))[0] == quality


@pytest.mark.parametrize("blur", [0.01, 0.025])
def test_a_blurred_embryo_is_not_taken_for_an_empty_well(varied, blur):
    blurred = (cv2.GaussianBlur(image, (0, 0), blur * len(image)) for image in varied)
    assert {inspect(image)[0] for image in blurred} == {Quality.BLURRED}


def test_a_dark_embryo_is_not_taken_for_an_empty_well(varied):
    assert {inspect(grey(image * 0.1))[0] for image in varied} == {Quality.DARK}


def test_outlined_cells_lie_in_the_unfaded_part_of_the_box(real_data):
    paths = sorted(real_data.glob("cleavage-polygons/*.JPG"))
    assert paths
    for path in paths:
        view = prepare(path.read_bytes()).view
        shapes = json.loads(path.with_suffix(".json").read_bytes())["shapes"]
        points = np.concatenate([shape["points"] for shape in shapes])
        from_centre = points - (view.left + view.side / 2, view.top + view.side / 2)
        assert np.hypot(*from_centre.T).max() < 0.94 * view.side / 2


def test_the_box_and_gain_hold_still_between_runs(real_data):
    paths = sorted(real_data.glob("nantes/sequences/AA83-7/*.jpeg"), key=run_of)
    views = [prepare(path.read_bytes()).view for path in paths]
    assert np.abs(np.diff([(view.left, view.top) for view in views], axis=0)).max() <= 8
    assert np.abs(np.diff(np.log([view.gain for view in views]))).max() < 0.08
