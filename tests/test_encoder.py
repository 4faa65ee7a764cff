from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import simplejpeg
from platformdirs import user_cache_path

from embryostream.cli.models import encoder_reading
from embryostream.inference import encoder as encoders
from embryostream.inference.backends.candidates import FINE
from embryostream.inference.backends.openvino import OpenVinoRunner
from embryostream.inference.embedding import PIXELS
from embryostream.inference.encoder import open_encoder
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.views import MID_GREY, PAPER
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError
from embryostream.schemas.quality import Quality
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render, render_jpeg
from support.compare import assert_nearly_the_same_rows
from support.judging import encoded, grey

CACHE = user_cache_path("embryostream")
LIMIT = FINE


@pytest.fixture(scope="module")
def frames():
    embryo = draw_cohort(1, seed=3, faults=0)[0].embryos[0]
    moments = [(18, 500), (30, 800), (44, 500), (55, 500), (65, 800)]
    return [render_jpeg(embryo, hours, side) for hours, side in moments]


@pytest.fixture(scope="module")
def reference():
    return open_encoder("reference", cache_dir=CACHE)


@pytest.fixture(scope="module")
def cpu():
    return open_encoder("cpu", cache_dir=CACHE)


def test_cpu_agrees_with_the_reference(cpu, reference, frames):
    embedded = cpu.embed(frames)

    assert cpu.backend == "cpu"
    assert embedded["quality"].tolist() == [Quality.GOOD] * len(frames)
    assert_nearly_the_same_rows(embedded, reference.embed(frames), LIMIT)


def test_cpu_agrees_with_the_reference_on_real_frames(cpu, reference, real_data):
    paths = sorted(real_data.glob("nantes/sequences/*/*"))[::90]
    paths += sorted(real_data.glob("stork-v/*/*.jpg"))[::20]
    jpegs = [path.read_bytes() for path in paths]

    assert len(jpegs) >= 10
    assert_nearly_the_same_rows(cpu.embed(jpegs), reference.embed(jpegs), LIMIT)


def test_a_row_is_the_same_bit_for_bit_alone_and_in_any_batch(cpu, frames):
    alone = np.concatenate([cpu.embed([jpeg]) for jpeg in frames])

    assert np.array_equal(cpu.embed(frames), alone)
    assert np.array_equal(cpu.embed(frames[::-1] * 2), np.tile(alone[::-1], 2))


def test_bad_frames_keep_their_places_across_batches(cpu, frames, monkeypatch):
    monkeypatch.setattr(encoders, "MAX_BATCH", 2)
    black = simplejpeg.encode_jpeg(np.zeros((500, 500, 1), np.uint8), colorspace="GRAY")
    jpegs = [frames[0][: len(frames[0]) // 2], frames[0], b"", black, frames[1][:-2]]

    embedded = cpu.embed(jpegs)

    good, damaged = Quality.GOOD, Quality.DAMAGED
    assert embedded["quality"].tolist() == [damaged, good, damaged, Quality.DARK, good]
    assert np.array_equal(embedded[[1, 4]], cpu.embed(frames[:2]))
    assert not embedded["vector"][[0, 2, 3]].any()


def test_no_frames_give_no_vectors(cpu):
    assert cpu.embed([])["vector"].shape == (0, 192)


def test_threads_may_share_an_encoder(cpu, frames):
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda jpeg: cpu.embed([jpeg]), frames))

    assert np.array_equal(np.concatenate(results), cpu.embed(frames))


def test_a_number_that_is_not_finite_is_never_returned(cpu, frames, monkeypatch):
    run = OpenVinoRunner._one
    monkeypatch.setattr(OpenVinoRunner, "_one", lambda *given: run(*given) * np.nan)

    with pytest.raises(FloatingPointError, match="not finite"):
        cpu.embed(frames[:1])


def test_a_vector_holds_what_a_bundle_reads_and_each_part_is_the_same_beside_any_other(
    reference, morphology, frames
):
    masks, both = (
        open_encoder(backend, cache_dir=CACHE, video=video, masks=True).embed(frames[:3])
        for backend, video in (("reference", False), ("cpu", True))
    )
    expected = np.hstack([reference.embed(frames[:3])["vector"], masks["vector"]], dtype=float)

    assert morphology.embed(frames[:1])["vector"].shape == (1, 0)
    assert both["vector"] == pytest.approx(expected, abs=0.02)


def test_the_papers_view_ignores_the_lamp_and_fades_to_mid_grey():
    cropper = open_encoder("reference", cache_dir=CACHE, encoder=PIXELS, view=PAPER)
    frame = render(draw_cohort(1, seed=5, faults=0)[0].embryos[0], 45, 500)

    table = cropper.embed([encoded(frame), encoded(grey(frame * 0.6))])
    bright, dim = table["vector"].astype(float).reshape(2, PAPER.side, PAPER.side)

    assert np.abs(bright - dim).mean() < 2
    assert bright.std() > 20
    assert (bright[np.ix_(np.r_[:20, -20:0], np.r_[:20, -20:0])] == MID_GREY).all()


def test_turning_changes_the_vector_and_not_the_morphology(cpu, frames):
    turns = np.concatenate([cpu.embed(frames[:1], turn=turn) for turn in range(8)])

    assert len(np.unique(turns["vector"], axis=0)) == 8
    assert (turns["sight"] == turns["sight"][0]).all()


def test_another_timm_network_stands_in_for_deit(cpu, frames):
    def opened(name, backend):
        settings = Settings(backend=backend)
        return encoder_reading("v", MorphologyWeights.open(), settings, Metrics(), name)

    other = opened("resnet18.a1_in1k", "cpu")
    expected = opened("resnet18.a1_in1k", "reference").embed(frames[:2])

    assert other.embedding.name != cpu.embedding.name
    assert expected["vector"].shape == (2, 512)
    assert_nearly_the_same_rows(other.embed(frames[:2]), expected, LIMIT)
    with pytest.raises(InputError, match="no pretrained network called 'nothing'"):
        opened("nothing", "cpu")


def test_each_phase_is_observed_once_a_batch_and_the_self_check_is_not(frames):
    seen = []
    encoder = open_encoder("cpu", cache_dir=CACHE, observer=lambda *call: seen.append(call))

    encoder.embed(frames)

    assert [call[:3] for call in seen] == [
        ("encoder", "cpu", "decode"),
        ("encoder", "cpu", "compute"),
    ]
    assert all(call[3] > 0 for call in seen)
