"""The GPU back ends: first all that runs without a GPU, then the tests that need one."""

import ctypes
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
from platformdirs import user_cache_path

from embryostream.cli.checks import check_back_ends
from embryostream.inference.backends import cards, choice, tensorrt, tensorrt_engine
from embryostream.inference.backends.base import MAX_BATCH, OUTPUT, UnfitError
from embryostream.inference.backends.candidates import CANDIDATES, Setup
from embryostream.inference.backends.cuda import CudaGraphEngine
from embryostream.inference.backends.gpu import GpuRunner
from embryostream.inference.backends.selfcheck import probes
from embryostream.inference.encoder import open_encoder
from embryostream.inference.graph_rows import Job, batch_of, row_width
from embryostream.schemas.settings import Settings
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg
from support.compare import assert_nearly_the_same_rows, shipped_pipeline

CACHE = user_cache_path("embryostream")
CPU = torch.device("cpu")
THREADS = ThreadPoolExecutor(2)
CARD = cards.Card("a GPU", (8, 9))
WIDTH = row_width(0)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def middle_row(pixels):
    """Stands in for the frame graph."""
    return pixels[:, 112, :WIDTH] * 1.0


def inputs(count, side=384):
    jobs = [
        Job(np.random.default_rng(n).integers(256, size=(side, side), dtype="u1"))
        for n in range(count)
    ]
    return [torch.from_numpy(part) for part in batch_of(jobs)]


@pytest.fixture
def cuda(monkeypatch):
    """Replace torch.cuda's calls with mocks that refuse what the real ones would."""
    names = "Stream Event CUDAGraph graph graph_pool_handle stream current_stream synchronize"
    for name in (*names.split(), "get_device_name", "get_device_capability"):
        monkeypatch.setattr(torch.cuda, name, create_autospec(getattr(torch.cuda, name)))
    torch.cuda.get_device_name.return_value, torch.cuda.get_device_capability.return_value = CARD
    torch.cuda.Event.return_value.elapsed_time.return_value = 2.0
    return torch.cuda


@pytest.fixture
def trt():
    has_wheels = (platform.system(), platform.machine()) == ("Linux", "x86_64")
    if has_wheels and os.environ.get("CI") == "true":
        return tensorrt_engine.import_tensorrt("tensorrt_rtx")
    return pytest.importorskip("tensorrt_rtx")


@pytest.fixture
def mock_runtime(trt, cuda, monkeypatch):
    """Mocks with just the installed bindings' attributes, and an engine that runs `middle_row`."""
    kinds = (
        trt.Runtime,
        trt.ICudaEngine,
        trt.IExecutionContext,
        trt.IRuntimeConfig,
        trt.IRuntimeCache,
    )
    runtime, engine, context, config, kernels = (
        create_autospec(kind, instance=True, spec_set=True) for kind in kinds
    )
    engine.create_runtime_config.return_value = config
    config.create_runtime_cache.return_value = kernels
    kernels.serialize.return_value = b"kernels"
    runtime.deserialize_cuda_engine.return_value = engine
    engine.create_execution_context.return_value = context

    def execute(stream):
        addresses = dict(call.args for call in context.set_tensor_address.call_args_list)
        shape = dict(call.args for call in context.set_input_shape.call_args_list)["pixels"]
        pixels, rows = (
            np.ctypeslib.as_array(ctypes.cast(addresses[name], ctypes.POINTER(kind)), size)
            for name, kind, size in (
                ("pixels", ctypes.c_uint8, shape),
                (OUTPUT, ctypes.c_float, (shape[0], WIDTH)),
            )
        )
        rows[:] = middle_row(pixels)
        return True

    context.execute_async_v3.side_effect = execute
    monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)
    built = []
    monkeypatch.setattr(tensorrt, "build_engine", lambda *_: built.append(0) or b"%d" % len(built))
    return SimpleNamespace(
        runtime=runtime, engine=engine, context=context, config=config, kernels=kernels, built=built
    )


def test_a_gpu_runner_gives_its_engines_rows_and_times_them(cuda, trt, mock_runtime, tmp_path):
    runner = GpuRunner(tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path), CPU, THREADS)
    jobs, timings = probes()[1:], []

    rows = runner(jobs, lambda *call: timings.append(call))
    runner(jobs[-1:], lambda *_: None)  # must not overwrite the first result

    assert np.array_equal(rows, [middle_row(job.pixels[None])[0] for job in jobs])
    assert dict(timings)["compute"] == 0.002 and dict(timings)["transfer"] > 0.004
    mock_runtime.context.set_input_shape.assert_any_call("pixels", (4, 512, 512))
    mock_runtime.context.set_input_shape.assert_any_call("pixels", (1, 384, 384))


def test_each_batch_replays_the_smallest_graph_that_holds_it_on_its_own_canvas(cuda):
    graphs, replayed = [], []

    def network(pixels, *_):
        rows = middle_row(pixels)
        if graphs and graphs[-1].replay is None:

            def replay():
                replayed.append(len(pixels))
                rows.copy_(middle_row(pixels))

            graphs[-1].replay = replay
        return rows

    cuda.CUDAGraph.side_effect = lambda: graphs.append(SimpleNamespace(replay=None)) or graphs[-1]
    runner = GpuRunner(CudaGraphEngine(network, CPU), CPU, THREADS)

    for count, side in (1, 384), (17, 384), (3, 384), (4, 512), (4, 384), (MAX_BATCH, 384):
        frames = inputs(count, side)[0].numpy()
        assert np.array_equal(runner([*map(Job, frames)], lambda *_: None), middle_row(frames))
    assert (replayed, len(graphs)) == ([1, 32, 4, 4, 4, MAX_BATCH], 5)


@pytest.mark.parametrize("call", ["set_input_shape", "execute_async_v3"])
def test_a_tensorrt_call_that_fails_raises_and_gives_no_stale_vectors(
    call, trt, mock_runtime, tmp_path
):
    runner = tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)
    getattr(mock_runtime.context, call).side_effect = lambda *_: False

    with pytest.raises(RuntimeError, match="did not run"):
        runner(inputs(2))


def test_an_engine_that_does_not_suit_the_gpu_is_refused(trt, mock_runtime, tmp_path):
    mock_runtime.runtime.deserialize_cuda_engine.return_value = None

    with pytest.raises(UnfitError, match="cannot run its engine"):
        tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)


def test_a_cached_engine_that_no_longer_loads_is_built_again_once(trt, mock_runtime, tmp_path):
    tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)
    load = mock_runtime.runtime.deserialize_cuda_engine
    load.side_effect = lambda plan: mock_runtime.engine if plan != b"1" else None

    for _ in range(2):
        tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)

    assert [call.args[0] for call in load.call_args_list] == [b"1", b"1", b"2", b"2"]
    assert len(mock_runtime.built) == 2


def test_rtx_compiles_the_serving_kernels_at_once_and_keeps_them(trt, mock_runtime, tmp_path):
    first = tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)
    for count in (2, 2, 4):
        first(inputs(count))
    mock_runtime.kernels.deserialize.assert_not_called()
    tensorrt.TensorRtEngine(trt, b"", WIDTH, CPU, tmp_path)

    strategy = mock_runtime.config.dynamic_shapes_kernel_specialization_strategy
    assert strategy == trt.DynamicShapesKernelSpecializationStrategy.EAGER
    mock_runtime.engine.create_execution_context.assert_called_with(mock_runtime.config)
    mock_runtime.kernels.deserialize.assert_called_once_with(b"kernels")
    assert mock_runtime.kernels.serialize.call_count == 2


def test_a_real_engine_is_built_for_the_card(trt, capfd):
    graph = Setup(CACHE, 1, None).graph(shipped_pipeline(), "gpu")
    logger = tensorrt_engine.make_logger(trt)

    built = tensorrt_engine.build_engine(trt, logger, graph, CARD)

    assert 0.9 * len(graph) < len(built) < 3 * len(graph)  # holds the weights
    assert capfd.readouterr() == ("", "")


def test_an_engine_is_filed_by_graph_card_and_versions_of_tensorrt_and_cuda(trt, monkeypatch):
    keys = [
        tensorrt_engine.engine_key(trt, graph, card)
        for graph, card in ((b"one", CARD), (b"other", CARD), (b"one", CARD._replace(name="other")))
    ]
    assert "_cu13_" in keys[0][1].replace("-", "_")
    monkeypatch.setattr(trt, "__version__", "99")
    assert len({*keys, tensorrt_engine.engine_key(trt, b"one", CARD)}) == 4


@pytest.mark.parametrize(
    ("card", "cause"),
    [(CARD, "cannot read the graph"), (cards.Card("H100", (9, 0)), r"\[tensorrt\]")],
)
def test_a_graph_or_a_card_that_tensorrt_cannot_take_is_refused(trt, card, cause):
    with pytest.raises(UnfitError, match=cause):
        tensorrt_engine.build_engine(trt, tensorrt_engine.make_logger(trt), b"no graph", card)


@pytest.mark.parametrize(
    ("capability", "driver", "installed", "advice"),
    [
        ((9, 0), "580.65", {"tensorrt_rtx"}, "pip install '.[tensorrt]'; tensorrt-rtx cannot run"),
        ((7, 5), "580.65", {"tensorrt_rtx"}, "tensorrt-rtx cannot run"),
        ((10, 0), "580.65", {"tensorrt"}, "tensorrt is installed"),
        ((8, 9), "580.65", set(), "or the smaller '.[tensorrt-rtx]'"),
        ((8, 9), "580.65", {"tensorrt_rtx"}, "tensorrt-rtx is installed"),
        ((8, 9), "535.1.2", {"tensorrt"}, "install 580 or newer"),
        ((7, 0), "580.65", {"tensorrt"}, "too old"),
    ],
)
def test_doctor_says_what_to_install_for_the_card(
    capability, driver, installed, advice, monkeypatch
):
    answers = {
        "Init": None,
        "SystemGetDriverVersion": driver,
        "DeviceGetCount": 1,
        "DeviceGetHandleByIndex": object(),
        "DeviceGetCudaComputeCapability": capability,
        "DeviceGetName": "A card",
    }
    for call, answer in answers.items():
        real = getattr(cards.pynvml, f"nvml{call}")
        monkeypatch.setattr(cards.pynvml, f"nvml{call}", create_autospec(real, return_value=answer))
    monkeypatch.setattr(cards, "find_spec", installed.__contains__)

    check = next(check_back_ends(Settings()))

    assert check.name.startswith("GPU 0, A card (compute capability")
    assert advice in check.result


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(
    ("variant", "package"),
    [("fp16", "torch"), ("TensorRT", "tensorrt"), ("TensorRT-RTX", "tensorrt_rtx")],
)
def test_on_a_gpu_every_batch_size_agrees_with_the_reference(variant, package, monkeypatch):
    if find_spec(package) is None:
        pytest.skip(f"needs {package}")
    capability = torch.cuda.get_device_capability()
    if package == "tensorrt_rtx" and capability not in cards.RTX_CAPABILITIES:
        pytest.skip(f"TensorRT-RTX does not run on compute capability {capability}")
    embryos = [embryo for cycle in draw_cohort(4, seed=1, faults=0) for embryo in cycle.embryos]
    jpegs = [
        render_jpeg(embryos[index % len(embryos)], 10 + index * 0.7, 500 if index % 3 else 800)
        for index in range(MAX_BATCH + 7)
    ]
    jpegs[1] = jpegs[1][:-2]
    expected = open_encoder("reference", cache_dir=CACHE).embed(jpegs)
    (candidate,) = (each for each in CANDIDATES if each.variant == variant)
    monkeypatch.setattr(choice, "CANDIDATES", [candidate])
    phases = set()
    encoder = open_encoder(
        candidate.name, cache_dir=CACHE, observer=lambda *call: phases.add(call[2])
    )

    counts = 1, 2, 3, 8, 16, 17, 33, MAX_BATCH, len(jpegs)
    with ThreadPoolExecutor(2) as callers:
        parts = list(callers.map(lambda count: encoder.embed(jpegs[-count:]), counts))

    for part in parts:
        assert_nearly_the_same_rows(part, expected[-len(part) :], candidate.tolerance)
    assert phases == {"decode", "compute", "transfer"}
