"""Finding the embryo and judging the frame, on pictures that need no outside data."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

from embryostream.cli.models import encoder_for
from embryostream.inference.bundle import Bundle
from embryostream.inference.morphology.outlines import in_pixels
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.morphology import INSIDE_ZONA, ZONA
from embryostream.schemas.quality import Quality
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import Fault, draw_cohort
from embryostream.simulator.optics import Instrument
from embryostream.simulator.render import render, render_jpeg, render_masks
from support.judging import encoded, grey, overlaps, qualities

AFTER_REMOVAL = 200


@pytest.fixture(scope="module")
def embryos():
    """One from each cycle, so that their instruments differ."""
    return [cycle.embryos[0] for cycle in draw_cohort(12, seed=5, faults=0)]


@pytest.fixture(scope="module")
def elsewhere():
    """In other makers' instruments, with no well in view."""
    cohort = draw_cohort(24, seed=6, faults=0, other_optics=1)
    rimless = (cycle.embryos[0] for cycle in cohort if not cycle.embryos[0].instrument.rim)
    return list(filter(lit, rimless))[:16]


def lit(embryo):
    """The simulator's lamp leaves some corners of an open floor in the dark."""
    return np.median(render(embryo, 40)[render_masks(embryo, 40).zona == INSIDE_ZONA]) > 30


def in_the_open(embryo, field, aspect=4 / 3, size=960):
    camera = Instrument(1, size, 12, False, 0, 150, True, False, field, aspect)
    return replace(embryo, instrument=camera, removed_at=168)


@pytest.fixture(scope="module")
def frame(embryos):
    return render(embryos[0], 45, 500)


@pytest.fixture(scope="module")
def empty_well(embryos):
    return render(embryos[0], AFTER_REMOVAL, 500)


@pytest.fixture(scope="module")
def photos():
    return [cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in load_sample_images().images]


@pytest.mark.parametrize(("share_of_culture", "size"), [(0.05, 500), (0.4, 800), (0.95, 500)])
def test_an_occupied_well_is_good_and_its_embryo_is_in_the_box(
    morphology, embryos, share_of_culture, size
):
    for embryo in embryos:
        hours = share_of_culture * embryo.removed_at
        (row,) = morphology.embed([render_jpeg(embryo, hours, size)])
        left, top, side = row["box"].tolist()
        body = render_masks(embryo, hours, size).zona == INSIDE_ZONA
        boxed = body[top : top + side, left : left + side]
        extent = np.sqrt(body.sum() * 4 / np.pi)
        assert boxed.shape == (side, side)
        assert side == pytest.approx(0.75 * size, abs=1) or 0.75 * size < side < 1.35 * extent
        assert boxed.sum() >= 0.99 * body.sum()


@pytest.mark.parametrize("share_of_culture", [0.1, 0.5, 0.95])
def test_other_makers_frames_give_their_embryos(morphology, elsewhere, share_of_culture):
    for embryo in elsewhere:
        hours = share_of_culture * embryo.removed_at
        (row,) = morphology.embed([render_jpeg(embryo, hours)])
        assert overlaps(row, "zona", [render_masks(embryo, hours).zona >= ZONA])[0] > 0.75
        assert "well" not in dict(in_pixels(row["sight"]))


@pytest.mark.parametrize(("field", "aspect"), [(2600, 4 / 3), (1000, 2), (500, 1), (290, 1)])
def test_an_embryo_is_found_from_a_tenth_of_the_frame_to_all_of_it(
    morphology, embryos, field, aspect
):
    placed = filter(lit, (in_the_open(embryo, field, aspect) for embryo in embryos))
    frames = [render(embryo, 40) for embryo in placed]
    assert len(frames) >= 10
    assert qualities(morphology, frames) == {Quality.GOOD}


def test_what_has_hatched_is_in_the_box(morphology):
    cohort = draw_cohort(12, seed=5, faults=0)
    hatching = [e for cycle in cohort for e in cycle.embryos if e.development.t_hb < 140][:6]
    assert len(hatching) == 6
    for embryo in (in_the_open(each, 900) for each in hatching):
        left, top, side = morphology.embed([render_jpeg(embryo, 160)])["box"][0].tolist()
        body = render_masks(embryo, 160).zona >= ZONA
        assert body[top : top + side, left : left + side].sum() >= 0.99 * body.sum()


def test_a_bare_floor_is_not_called_empty_without_a_well_in_view(morphology, elsewhere):
    floors = [render(each, AFTER_REMOVAL) for each in elsewhere]
    assert qualities(morphology, floors).isdisjoint({Quality.EMPTY, Quality.GOOD})


@pytest.mark.parametrize("margin", [120, 0], ids=["apart", "side by side"])
def test_two_embryos_give_no_row_for_either(morphology, embryos, margin):
    keep = slice(110 - min(margin, 110), 390 + margin)
    alone = [render(in_the_open(embryo, 500, 1, 500), 40)[:, keep] for embryo in embryos]
    pairs = [np.hstack(pair) for pair in zip(alone[::2], alone[1::2], strict=True)]
    assert qualities(morphology, pairs) == {Quality.SEVERAL}


def test_an_embryo_of_too_few_pixels_or_half_out_of_the_frame_is_not_read(morphology, embryos):
    tiny = [render(in_the_open(embryo, 1400, 1, 200), 40) for embryo in embryos[:4]]
    assert qualities(morphology, tiny) == {Quality.TOO_SMALL}
    halved = []
    for embryo in (in_the_open(embryo, 500, 1, 500) for embryo in embryos):
        middle = np.nonzero(render_masks(embryo, 40).zona == INSIDE_ZONA)[1].mean()
        halved.append(render(embryo, 40)[:, round(middle) - 15 :])
    assert qualities(morphology, halved).isdisjoint({Quality.GOOD, Quality.EMPTY})


@pytest.mark.parametrize("size", [500, 800])
def test_an_empty_well_is_empty(morphology, embryos, size):
    wells = [render(each, AFTER_REMOVAL, size) for each in embryos]
    assert qualities(morphology, wells) == {Quality.EMPTY}


@pytest.mark.parametrize(
    ("kind", "quality"), [("dark", Quality.DARK), ("blurred", Quality.BLURRED)]
)
def test_a_fault_is_named_and_not_taken_for_an_empty_well(morphology, embryos, kind, quality):
    faulty = [replace(embryo, fault=Fault(kind, 0, 100)) for embryo in embryos]
    frames = [render(each, hours) for each in faulty for hours in (10, 60)]
    assert qualities(morphology, frames) == {quality}


def test_exposure_faults_are_named(morphology, frame):
    assert qualities(morphology, [grey(frame * 8.0), frame * 0 + 255]) == {Quality.OVEREXPOSED}
    assert qualities(morphology, [frame * 0]) == {Quality.DARK}


def test_bubbles_and_debris_are_not_embryos(morphology, empty_well):
    wells = [
        cv2.circle(empty_well.copy(), (250, 250), radius, 8, ring, cv2.LINE_AA)
        for radius in (40, 80, 100, 130)
        for ring in (6, 20)
    ]
    rng, shade = np.random.default_rng(0), np.ones(empty_well.shape, np.float32)
    for clump in rng.integers(150, 350, (7, 2)):
        for x, y in clump + rng.integers(-22, 22, (25, 2)):
            cv2.circle(shade, (int(x), int(y)), 4, rng.uniform(0.5, 1.3), -1)
    assert Quality.GOOD not in qualities(morphology, [*wells, grey(empty_well * shade)])


def test_pictures_of_other_things_are_not_good(morphology, photos):
    rng = np.random.default_rng(0)
    close_ups = [photo[60:360, left : left + 300] for photo in photos for left in range(0, 340, 48)]
    others = [
        *photos,
        *close_ups,
        np.full((500, 500), 128, np.uint8),
        grey(np.tile(np.linspace(0, 255, 500), (500, 1))),
        *(grey(rng.uniform(0, 255, shape)) for shape in ((800, 800), (200, 390), (901, 477))),
    ]
    assert qualities(morphology, others).isdisjoint({Quality.GOOD})


def test_a_photograph_inside_a_well_seldom_gets_a_score(photos, empty_well):
    disc = cv2.circle(np.zeros((500, 500), np.uint8), (250, 250), 125, 1, -1)
    pieces = [photo[60:360, left : left + 300] for photo in photos for left in range(0, 340, 48)]
    pasted = [encoded(np.where(disc, np.pad(piece, 100), empty_well)) for piece in pieces]
    table = encoder_for(Settings(), Metrics()).embed(pasted)
    familiar = Bundle.load("starter").familiar(table["vector"])
    assert (familiar & (table["quality"] == Quality.GOOD)).sum() <= 1, "of 16"


def test_bytes_that_are_no_frame_give_a_quality(morphology, frame):
    whole = encoded(frame)
    table = morphology.embed(
        [whole[: len(whole) // 2], encoded(frame[:100, :100]), whole[:-2], whole]
    )
    assert table["quality"][:2].tolist() == [Quality.DAMAGED, Quality.WRONG_SIZE]
    assert table[2] == table[3]


@pytest.mark.parametrize("margins", [(0, 0, 70, 97), (71, 40, 0, 0), (0, 0, 900, 100)])
def test_a_frame_that_is_not_square_gives_the_same_embryo(morphology, frame, margins):
    widened = cv2.copyMakeBorder(frame, *margins, cv2.BORDER_REPLICATE)
    rows = morphology.embed([encoded(widened), encoded(frame)])
    moved, still = (np.array(dict(in_pixels(row["sight"]))["inside"]) for row in rows)
    assert moved - (margins[2], margins[0]) == pytest.approx(still, abs=5)


def test_a_frame_that_is_decoded_at_half_size_is_described_in_its_own_pixels(morphology, frame):
    large = cv2.resize(frame, (3000, 3000), interpolation=cv2.INTER_CUBIC)
    big, small = morphology.embed([encoded(large), encoded(frame)])
    assert big["sight"]["shape"].tolist() == [3000, 3000]
    assert big["box"] / 6 == pytest.approx(small["box"], abs=4)
