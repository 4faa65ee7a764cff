"""The shipped morphology network on real frames, as they are and altered."""

import cv2
import numpy as np
import pytest

from embryostream.ingest.sources.images import as_jpeg
from embryostream.schemas.morphology import BLASTOCYST
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import decode_grey
from support import judging, reframing
from support.judging import UNOCCUPIED, Recording, encoded, frames_of, grey, qualities, run_of

CHANGES = {
    "flipped": lambda image: cv2.flip(image, 0),
    "turned": lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE),
    "darker": lambda image: grey(image * 0.5),
    "brighter": lambda image: grey(image * 1.2),
    "noisier": lambda image: grey(image + np.random.default_rng(0).normal(0, 5, image.shape)),
    "compressed": lambda image: decode_grey(encoded(image, 30)),
    "smaller": lambda image: cv2.resize(image, (300, 300), interpolation=cv2.INTER_AREA),
    "larger": lambda image: cv2.resize(image, (1100, 1100), interpolation=cv2.INTER_CUBIC),
}


@pytest.fixture(scope="module")
def labelled(real_data, morphology):
    return judging.nantes(real_data, morphology)


@pytest.fixture(scope="module")
def sparse(real_data):
    paths = sorted(real_data.glob("nantes/sparse/*/*.jpeg"))
    return {(path.parent.name, run_of(path)): path for path in paths}


@pytest.fixture(scope="module")
def varied(real_data, sparse):
    paths = [path for key, path in sparse.items() if key not in UNOCCUPIED][::4]
    paths += sorted(real_data.glob("cleavage-polygons/*.JPG"))[::3]
    paths += sorted(real_data.glob("stork-*/**/*_0[_.]*jpg"))[::15]
    return [decode_grey(path.read_bytes()) for path in paths]


def test_the_embryo_is_found_in_every_occupied_well_and_no_other(
    real_data, morphology, labelled, sparse
):
    others = frames_of(real_data, "RM126-6") + frames_of(real_data, "AAL839-6")[::4]
    others += [*real_data.glob("cleavage-polygons/*.JPG"), *real_data.glob("stork-planes/*.jpg")]
    others = [path for path in others if "_-45_" not in path.name]  # Too far out of focus.
    tables = [morphology.embed([p.read_bytes() for p in others]), *(r.table for r in labelled)]
    assert set(np.concatenate(tables)["quality"]) == {Quality.GOOD}
    unoccupied = morphology.embed([sparse[key].read_bytes() for key in UNOCCUPIED])
    assert unoccupied["quality"].tolist() == list(UNOCCUPIED.values())


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_harmless_change_keeps_the_verdict(morphology, varied, sparse, change):
    verdicts = morphology.embed([encoded(change(image)) for image in varied])["quality"].tolist()
    # Brightened, one embryo that lies against its well's glaring wall is doubted.
    allowed = [[], [Quality.IN_DOUBT]] if change is CHANGES["brighter"] else [[]]
    assert [verdict for verdict in verdicts if verdict != Quality.GOOD] in allowed
    for key, quality in UNOCCUPIED.items():
        assert qualities(morphology, [change(decode_grey(sparse[key].read_bytes()))]) == {quality}


@pytest.fixture(scope="module")
def occupied(real_data, morphology):
    jpegs = [path.read_bytes() for path in reframing.occupied_frames(real_data, every=12)]
    return jpegs, morphology.embed(jpegs)


@pytest.mark.parametrize("change", reframing.CHANGES)
def test_another_instruments_framing_keeps_the_embryo_and_its_stage(morphology, occupied, change):
    after = reframing.outcome(morphology, *occupied, change)
    assert after.found >= 0.98
    assert Quality.EMPTY not in after.qualities
    assert after.same_group >= 0.9


def test_blastocysts_under_other_microscopes_are_blastocysts(real_data, morphology):
    paths = [*real_data.glob("other-optics/*/*.jpg"), *real_data.glob("other-optics/*/*.png")]
    table = morphology.embed([as_jpeg(path.read_bytes()) for path in paths])
    assert table["sight"]["stage"].argmax(1).tolist() == [BLASTOCYST] * 24


def test_a_blurred_or_dark_embryo_is_not_taken_for_an_empty_well(morphology, varied):
    for blur in (0.01, 0.025):
        blurred = (cv2.GaussianBlur(image, (0, 0), blur * len(image)) for image in varied)
        assert qualities(morphology, blurred) == {Quality.BLURRED}
    assert qualities(morphology, (grey(image * 0.1) for image in varied)) == {Quality.DARK}


def test_stages_agree_with_the_embryologists_labels(labelled):
    right, near = judging.stage_accuracy(labelled, [each.smoothed() for each in labelled])
    assert right >= 0.8
    assert near >= 0.97


def test_t2_and_t4_agree_with_the_embryologists_labels(labelled):
    errors = labelled[0].event_errors()
    assert abs(errors["t2"]) <= 1
    assert abs(errors["t4"]) <= 2


def test_a_recording_frozen_at_one_cell_stays_at_stage_1(labelled):
    zygote = labelled[0].table[np.arange(480) % 80]
    frozen = Recording(zygote, np.arange(480) / 4, np.zeros(480), {})
    assert set(frozen.smoothed()) == {0}


def test_cells_match_their_outlines(real_data, morphology):
    assert np.mean(judging.polygon_overlaps(real_data, morphology)) >= 0.7


def test_frames_marked_as_blastocysts_are_blastocysts(real_data, morphology):
    paths = [*real_data.glob("stork-v/*/*_B_*"), *real_data.glob("stork-v/*/*_EB_*")]
    stages = morphology.embed([path.read_bytes() for path in paths])["sight"]["stage"].argmax(1)
    assert stages.tolist() == [BLASTOCYST] * 44


def test_the_box_holds_still_between_runs(labelled):
    assert np.abs(np.diff(labelled[0].table["box"].astype(int), axis=0)).max() <= 8
