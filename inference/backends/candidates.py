"""Every way to run a network, fastest first. A heavy runtime is imported only when tried."""

import ctypes
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from embryostream.inference.backends.base import AbsentError, Runner
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.models import Model
from embryostream.inference.backends.openvino import OpenVinoRunner
from embryostream.inference.backends.tensorrt_engine import import_tensorrt

FINE = 0.005
COARSE = 0.025  # for 16-bit numbers

_CUDA_ERROR_NO_DEVICE = 100


class Setup(NamedTuple):
    """What the back ends are built from."""

    cache_dir: Path
    cores: int
    threads: Executor

    def graph(self, model: Model, *, half: bool, batch: int | None) -> bytes:
        export = partial(model.graph, half=half, batch=batch)
        return cached(self.cache_dir, "graph", (*model.version, f"{half} {batch}"), export)


class Candidate(NamedTuple):
    name: str
    variant: str
    build: Callable[[Model, Setup], Runner]
    tolerance: float | None  # the self-check's limit; None for the reference itself


def _tensorrt(package: str, model: Model, setup: Setup) -> Runner:
    _require_gpu()
    trt = import_tensorrt(package)
    from embryostream.inference.backends.gpu import GpuRunner, find_device
    from embryostream.inference.backends.tensorrt import TensorRtEngine

    device = find_device()
    graph = setup.graph(model, half=True, batch=None)
    return GpuRunner(TensorRtEngine(trt, model, graph, device, setup.cache_dir), device)


def _cuda(model: Model, setup: Setup) -> Runner:
    _require_gpu()
    from embryostream.inference.backends.cuda import CudaGraphEngine
    from embryostream.inference.backends.gpu import GpuRunner, find_device

    device = find_device()
    return GpuRunner(CudaGraphEngine(model.on_gpu(device), model.side, device), device)


def _cpu(model: Model, setup: Setup) -> Runner:
    return OpenVinoRunner(setup.graph(model, half=False, batch=1), setup.cores, setup.threads)


def _reference(model: Model, setup: Setup) -> Runner:
    from embryostream.inference.backends.reference import ReferenceRunner

    return ReferenceRunner(model.reference())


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
