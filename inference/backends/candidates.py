"""Every way to run the frame graph, fastest first. A heavy runtime is imported only when tried."""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from embryostream.inference.backends.base import AbsentError, Runner
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.openvino import OpenVinoRunner
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.tensorrt_engine import import_tensorrt
from embryostream.inference.graph_rows import row_width

FINE = 0.005
COARSE = 0.0075
"""For 16-bit numbers. An embedding that was 1.5% off moved a viability by 0.013."""

_CUDA_ERROR_NO_DEVICE = 100


class Setup(NamedTuple):
    """What the back ends are built from."""

    cache_dir: Path
    cores: int
    threads: Executor

    def graph(self, pipeline: Pipeline, device: Literal["cpu", "gpu"]) -> bytes:
        export = partial(pipeline.in_child_process, device)
        return cached(self.cache_dir, "graph", (*pipeline.version, device), export)


class Candidate(NamedTuple):
    name: str
    variant: str
    build: Callable[[Pipeline, Setup], Runner]
    tolerance: float | None  # the self-check's limit; None for the reference itself


def _tensorrt(package: str, pipeline: Pipeline, setup: Setup) -> Runner:
    _require_gpu()
    trt = import_tensorrt(package)
    from embryostream.inference.backends.gpu import GpuRunner, find_device
    from embryostream.inference.backends.tensorrt import TensorRtEngine

    device = find_device()
    graph = setup.graph(pipeline, "gpu")
    width = row_width(pipeline.embedding.width)
    return GpuRunner(
        TensorRtEngine(trt, graph, width, device, setup.cache_dir), device, setup.threads
    )


def _cuda(pipeline: Pipeline, setup: Setup) -> Runner:
    _require_gpu()
    from embryostream.inference.backends.cuda import CudaGraphEngine
    from embryostream.inference.backends.gpu import GpuRunner, find_device

    device = find_device()
    return GpuRunner(
        CudaGraphEngine(pipeline.module().to(device).half(), device), device, setup.threads
    )


def _cpu(pipeline: Pipeline, setup: Setup) -> Runner:
    return OpenVinoRunner(setup.graph(pipeline, "cpu"), setup.cores, setup.threads)


def _reference(pipeline: Pipeline, setup: Setup) -> Runner:
    from embryostream.inference.backends.reference import ReferenceRunner

    return ReferenceRunner(pipeline.module())


def _require_gpu() -> None:
    """Ask the driver itself: PyTorch would take seconds to import, only to say no."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise AbsentError("there is no NVIDIA driver") from error
    if driver.cuInit(0) == _CUDA_ERROR_NO_DEVICE:
        raise AbsentError("there is no NVIDIA GPU")


CANDIDATES = [
    Candidate("tensorrt", "TensorRT", partial(_tensorrt, "tensorrt"), COARSE),
    Candidate("tensorrt", "TensorRT-RTX", partial(_tensorrt, "tensorrt_rtx"), COARSE),
    Candidate("cuda", "fp16", _cuda, COARSE),
    Candidate("cpu", "float32", _cpu, FINE),
    Candidate("reference", "float32", _reference, None),
]
