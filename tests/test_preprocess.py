"""Preprocessing on simulated frames, which need no outside data."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

from embryostream.inference.preprocess import (
    CROP_SIDE,
    MID_GREY,
    View,
    crop,
    inspect,
    prepare,
    text_boxes,
)
from embryostream.inference.survey import MIN_TEXTURE, survey
from embryostream.schemas.quality import Quality
from embryostream.simulator.cohort import Fault, draw_cohort
from embryostream.simulator.render import INSIDE_ZONA, render, render_jpeg, render_masks

AFTER_REMOVAL = 200


@pytest.fixture(scope="module")
def embryos():
    """One from each cycle, so that their instruments differ."""
    return [cycle.embryos[0] for cycle in draw_cohort(16, seed=5, faults=0)]


@pytest.fixture(scope="module")
def frame(embryos):
    return render(embryos[0], 45, 500)


@pytest.fixture(scope="module")
def empty_well(embryos):
    return render(embryos[0], AFTER_REMOVAL, 500)


def grey(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def encoded(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def without_grain(embryo, hours):
    image = render(embryo, hours, 500)
    inside = cv2.erode(render_masks(embryo, hours, 500).cells, np.ones((9, 9), np.uint8)) > 0
    return np.where(inside, cv2.medianBlur(image, 11), cv2.medianBlur(image, 5))


def quality_of(image):
    return inspect(image)[0]


@pytest.mark.parametrize(("share_of_culture", "size"), [(0.05, 500), (0.4, 800), (0.95, 500)])
def test_an_occupied_well_is_good_and_its_embryo_is_in_the_box(embryos, share_of_culture, size):
    for embryo in embryos:
        hours = share_of_culture * embryo.removed_at
        view = prepare(render_jpeg(embryo, hours, size)).view
        body = render_masks(embryo, hours, size).zona == INSIDE_ZONA
        boxed = body[view.top : view.top + view.side, view.left : view.left + view.side]
        assert boxed.shape == (0.75 * size, 0.75 * size)
        assert boxed.sum() >= 0.94 * body.sum()


@pytest.mark.parametrize("size", [500, 800])
def test_an_empty_well_is_empty(embryos, size):
    assert {prepare(render_jpeg(each, AFTER_REMOVAL, size)) for each in embryos} == {Quality.EMPTY}


@pytest.mark.parametrize(
    ("kind", "quality"), [("dark", Quality.DARK), ("blurred", Quality.BLURRED)]
)
def test_a_fault_is_named_and_not_taken_for_an_empty_well(embryos, kind, quality):
    faulty = [replace(embryo, fault=Fault(kind, 0, 100)) for embryo in embryos]
    assert {prepare(render_jpeg(each, hours)) for each in faulty for hours in (10, 60)} == {quality}


def test_a_washed_out_frame_is_overexposed(frame):
    assert inspect(grey(frame * 8.0)) == (Quality.OVEREXPOSED, None)


def test_a_zygote_with_next_to_no_grain_is_good(embryos):
    zygotes = [survey(without_grain(embryo, 5)) for embryo in embryos]
    smooth = [zygote for zygote in zygotes if zygote.embryo.texture < MIN_TEXTURE]
    assert {zygote.quality() for zygote in smooth} == {Quality.GOOD}


@pytest.mark.parametrize("radius", [40, 80, 100, 130])
@pytest.mark.parametrize("ring", [6, 20])
def test_a_bubble_is_not_an_embryo(empty_well, radius, ring):
    bubble = cv2.circle(empty_well.copy(), (250, 250), radius, 8, ring, cv2.LINE_AA)
    assert quality_of(bubble) in (Quality.EMPTY, Quality.DARK)


def test_scattered_debris_is_not_an_embryo(empty_well):
    rng = np.random.default_rng(0)
    shade = np.ones(empty_well.shape, np.float32)
    for clump in rng.integers(150, 350, (7, 2)):
        for x, y in clump + rng.integers(-22, 22, (25, 2)):
            cv2.circle(shade, (int(x), int(y)), 4, rng.uniform(0.5, 1.3), -1)
    assert quality_of(grey(empty_well * shade)) == Quality.EMPTY


def test_pictures_of_other_things_have_no_well():
    photos = [cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in load_sample_images().images]
    others = [
        *photos,
        *(cv2.resize(photo, (500, 500)) for photo in photos),
        np.full((500, 500), 128, np.uint8),
        grey(np.random.default_rng(0).uniform(0, 255, (800, 800))),
        grey(np.tile(np.linspace(0, 255, 500), (500, 1))),
    ]
    assert {prepare(encoded(other)) for other in others} == {Quality.NO_WELL}


def test_no_close_up_of_a_round_flower_is_good():
    flower = cv2.cvtColor(load_sample_images().images[1], cv2.COLOR_RGB2GRAY)
    for side in (300, 360, 427):
        for left in range(0, 640 - side, 20):
            top = min(427 - side, 60)
            assert inspect(flower[top : top + side, left : left + side])[1] is None


@pytest.mark.parametrize(("level", "quality"), [(0, Quality.DARK), (255, Quality.OVEREXPOSED)])
def test_black_and_white_frames_are_exposure_faults(level, quality):
    assert quality_of(np.full((500, 500), level, np.uint8)) == quality


def test_bytes_that_are_no_frame_give_a_quality(frame):
    whole = encoded(frame)
    assert prepare(whole[: len(whole) // 2]) == Quality.DAMAGED
    assert prepare(encoded(frame[:100, :100])) == Quality.WRONG_SIZE
    assert prepare(encoded(frame[:200])) == Quality.WRONG_SIZE
    assert prepare(whole[:-2]).view == prepare(whole).view


def test_odd_sizes_are_judged_without_error():
    rng = np.random.default_rng(0)
    for height in rng.integers(200, 1200, 20):
        shape = height, int(max(200, height * rng.uniform(0.51, 2)))
        assert quality_of(rng.integers(256, size=shape, dtype=np.uint8)) == Quality.NO_WELL


@pytest.mark.parametrize("margins", [(0, 0, 70, 97), (111, 40, 0, 0)])
def test_a_frame_that_is_not_square_gives_the_same_embryo(frame, margins):
    view = inspect(cv2.copyMakeBorder(frame, *margins, cv2.BORDER_REPLICATE))[1]
    square = inspect(frame)[1]
    assert view.side == square.side
    # The square frame's edge may hold its box back a little.
    assert view.top - margins[0] == pytest.approx(square.top, abs=25)
    assert view.left - margins[2] == pytest.approx(square.left, abs=25)


@pytest.mark.parametrize(
    ("size", "hours"), [(500, np.s_[478:488, 449:481]), (800, np.s_[772:787, 726:776])]
)
def test_nothing_depends_on_the_burned_in_text(embryos, size, hours):
    plain = render(embryos[0], 45, size)
    marked = plain.copy()
    for box in [*text_boxes(size, size), hours]:
        marked[box] = np.random.default_rng(0).integers(256, size=marked[box].shape)
    assert inspect(marked) == inspect(plain)
    side = inspect(plain)[1].side
    for left in (0, size - side):
        in_corner = View(left, size - side, side, gain=1, offset=0)
        assert np.array_equal(crop(marked, in_corner), crop(plain, in_corner))


def test_a_dimmer_lamp_gives_the_same_crop(frame):
    dim = grey(frame * 0.6)
    view, dim_view = inspect(frame)[1], inspect(dim)[1]
    assert (dim_view.left, dim_view.top) == pytest.approx((view.left, view.top), abs=1)
    in_same_box = crop(dim, replace(dim_view, left=view.left, top=view.top))
    assert np.abs(in_same_box.astype(int) - crop(frame, view)).mean() < 2


def test_the_crop_fades_to_mid_grey_and_leaves_the_frame_alone(frame):
    before = frame.copy()
    cropped = crop(frame, inspect(frame)[1])
    assert (cropped.shape, cropped.dtype) == ((CROP_SIDE, CROP_SIDE), np.uint8)
    assert (cropped[np.ix_(np.r_[:20, -20:0], np.r_[:20, -20:0])] == MID_GREY).all()
    assert cropped[60:-60, 60:-60].std() > 25
    assert np.array_equal(frame, before)
