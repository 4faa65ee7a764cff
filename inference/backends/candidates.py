"""Every way to run the encoder, fastest first. A heavy runtime is imported only when tried."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from embryostream.inference.backends.base import AbsentError, Backend
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.cpu import CpuBackend
from embryostream.inference.backends.network import Network, load_network
from embryostream.inference.backends.openvino import OpenVinoRuntime, has_bf16
from embryostream.inference.backends.tensorrt_engine import import_tensorrt
from embryostream.inference.backends.weights import WEIGHTS_SHA256

FINE = 0.005
COARSE = 0.025  # for bfloat16, and for nvJPEG, which rounds some pixels differently from libjpeg

_CUDA_ERROR_NO_DEVICE = 100


@dataclass
class Setup:
    """What the back ends are built from."""

    weights: Path
    cache_dir: Path
    cores: int

    @cached_property
    def network(self) -> Network:
        return load_network(self.weights)

    def graph(self, *, half: bool, batch: int | None) -> bytes:
        def export() -> bytes:
            from embryostream.inference.backends.graph import onnx_graph

            return onnx_graph(self.network, half=half, batch=batch)

        code = [files(__package__).joinpath(f).read_bytes() for f in ("network.py", "graph.py")]
        return cached(self.cache_dir, "graph", (WEIGHTS_SHA256, f"{half} {batch}", *code), export)


class Candidate(NamedTuple):
    name: str
    variant: str
    build: Callable[[Setup], Backend[Any]]
    tolerance: float | None  # the self-check's limit; None for the reference itself


def _tensorrt(package: str, setup: Setup) -> Backend[Any]:
    _require_gpu()
    trt = import_tensorrt(package)
    from embryostream.inference.backends.gpu import GpuBackend, find_device
    from embryostream.inference.backends.tensorrt import TensorRtRunner

    device = find_device()
    graph = setup.graph(half=True, batch=None)
    return GpuBackend(TensorRtRunner(trt, graph, device, setup.cache_dir), device)


def _cuda(setup: Setup) -> Backend[Any]:
    _require_gpu()
    from embryostream.inference.backends.cuda import CudaGraphRunner
    from embryostream.inference.backends.gpu import GpuBackend, find_device
    from embryostream.inference.backends.torch_network import TorchNetwork

    device = find_device()
    return GpuBackend(CudaGraphRunner(TorchNetwork(setup.network, device), device), device)


def _cpu_bf16(setup: Setup) -> Backend[Any]:
    if not has_bf16():
        raise AbsentError("this CPU has no bfloat16")
    return CpuBackend(OpenVinoRuntime(setup.graph(half=False, batch=1), "bf16", setup.cores))


def _cpu_float32(setup: Setup) -> Backend[Any]:
    return CpuBackend(OpenVinoRuntime(setup.graph(half=False, batch=1), "f32", setup.cores))


def _reference(setup: Setup) -> Backend[Any]:
    from embryostream.inference.backends.reference import ReferenceBackend

    return ReferenceBackend(setup.weights)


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
    Candidate("cpu", "bf16", _cpu_bf16, COARSE),
    Candidate("cpu", "float32", _cpu_float32, FINE),
    Candidate("reference", "float32", _reference, None),
]
