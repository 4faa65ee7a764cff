import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import simplejpeg
from platformdirs import user_cache_path

from embryostream.inference.backends.candidates import COARSE
from embryostream.inference.backends.cpu import CpuBackend
from embryostream.inference.backends.openvino import has_bf16
from embryostream.inference.backends.selfcheck import relative_error
from embryostream.inference.encoder import EMBEDDING_WIDTH, open_encoder
from embryostream.inference.preprocess import prepare
from embryostream.schemas.quality import Quality
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg

CACHE = user_cache_path("embryostream")
LIMITS = {"float32": 1e-4, "bf16": COARSE}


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


@pytest.fixture(scope="module", params=LIMITS)
def precision(request):
    if request.param == "bf16" and not has_bf16():
        pytest.skip("needs a CPU with bfloat16")
    return request.param


@pytest.fixture(scope="module")
def pinned(precision):
    return open_encoder("cpu", cache_dir=CACHE, cpu_precision=precision)


def test_each_cpu_precision_agrees_with_the_reference(pinned, precision, reference, frames):
    embedded, expected = pinned.embed(frames), reference.embed(frames)

    assert pinned.backend == "cpu"
    assert precision in pinned.description
    assert embedded.quality == [Quality.GOOD] * len(frames)
    assert embedded.views == expected.views == [prepare(jpeg).view for jpeg in frames]
    assert embedded.vectors.dtype == np.float32
    assert relative_error(embedded.vectors, expected.vectors).max() < LIMITS[precision]


def test_each_cpu_precision_agrees_with_the_reference_on_real_frames(
    pinned, precision, reference, real_data
):
    paths = sorted(real_data.glob("nantes/sequences/*/*"))[::90]
    paths += sorted(real_data.glob("stork-v/*/*.jpg"))[::20]
    jpegs = [path.read_bytes() for path in paths]

    errors = relative_error(pinned.embed(jpegs).vectors, reference.embed(jpegs).vectors)

    assert len(errors) >= 10
    assert errors.max() < LIMITS[precision]


def test_a_vector_is_the_same_bit_for_bit_alone_and_in_any_batch(pinned, frames):
    alone = np.concatenate([pinned.embed([jpeg]).vectors for jpeg in frames])

    assert np.array_equal(pinned.embed(frames).vectors, alone)
    assert np.array_equal(pinned.embed(frames[::-1] * 2).vectors, np.tile(alone[::-1], (2, 1)))


def test_bad_frames_keep_their_places_across_batches(cpu, frames, monkeypatch):
    monkeypatch.setattr(CpuBackend, "batch_size", 2)
    first, second = cpu.embed(frames[:2]).vectors
    black = simplejpeg.encode_jpeg(np.zeros((500, 500, 1), np.uint8), colorspace="GRAY")
    halved = frames[0][: len(frames[0]) // 2]

    embedded = cpu.embed([halved, frames[0], b"", black, frames[1][:-2]])

    good, damaged = Quality.GOOD, Quality.DAMAGED
    assert embedded.quality == [damaged, good, damaged, Quality.DARK, good]
    assert [view is not None for view in embedded.views] == [False, True, False, False, True]
    assert np.array_equal(embedded.vectors[[1, 4]], [first, second])
    assert not embedded.vectors[[0, 2, 3]].any()


def test_no_frames_give_no_vectors(cpu):
    embedded = cpu.embed([])

    assert (embedded.quality, embedded.views) == ([], [])
    assert embedded.vectors.shape == (0, EMBEDDING_WIDTH)


def test_a_long_list_is_never_more_than_two_batches_in_memory(cpu, frames, monkeypatch):
    staged, finished, waiting = [], [], []

    def finish(self, batch, timings):
        time.sleep(0.03)
        waiting.append(len(staged) - len(finished))
        finished.extend(batch)
        return np.ones((len(batch), EMBEDDING_WIDTH), np.float32)

    monkeypatch.setattr(CpuBackend, "batch_size", 2)
    monkeypatch.setattr(CpuBackend, "stage", lambda self, frame, timings: staged.append(frame))
    monkeypatch.setattr(CpuBackend, "finish", finish)

    cpu.embed(frames * 4)

    assert len(finished) == 20
    assert max(waiting) <= 4


def test_threads_may_share_an_encoder(cpu, frames):
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda jpeg: cpu.embed([jpeg]).vectors[0], frames))

    assert np.array_equal(results, cpu.embed(frames).vectors)


def test_a_vector_that_is_not_finite_is_never_returned(cpu, frames, monkeypatch):
    broken = np.full(EMBEDDING_WIDTH, np.nan, np.float32)
    monkeypatch.setattr(CpuBackend, "stage", lambda self, frame, timings: broken)

    with pytest.raises(FloatingPointError, match="not finite"):
        cpu.embed(frames[:1])


def test_each_phase_is_observed_once_a_batch_and_the_self_check_is_not(frames):
    seen = []
    encoder = open_encoder("cpu", cache_dir=CACHE, observe=lambda *call: seen.append(call))

    encoder.embed(frames)

    assert [call[:2] for call in seen] == [("cpu", "decode"), ("cpu", "compute")]
    assert all(seconds > 0 for _, _, seconds in seen)
