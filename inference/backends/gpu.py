"""What `cuda` and `tensorrt` share: moving frames and timing around an engine."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from embryostream.inference.backends.base import BUCKETS, Floats, Observe, UnfitError
from embryostream.inference.graph_rows import Job, Picture, batch_of, lay_on

CANVAS_MULTIPLE = 128
"""Frames of nearly one size share a canvas, and so an engine's preparations."""
_FRAMES_PER_COPY = 8


class Engine(Protocol):
    detail: str

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """Queue a Batch, whose size is one of BUCKETS, on the current stream, and give their rows.

        The next call may overwrite the result.
        """


def find_device() -> torch.device:
    if not torch.cuda.is_available():
        raise UnfitError(
            f"PyTorch {torch.__version__} cannot use the GPU; "
            "install a CUDA build of it that the driver supports"
        )
    return torch.device("cuda", 0)


class GpuRunner:
    def __init__(self, engine: Engine, device: torch.device, threads: Executor) -> None:
        self.detail = f"{engine.detail}, {torch.cuda.get_device_name(device)}"
        self._engine = engine
        self._device, self._threads = device, threads
        # On the default stream, TensorRT would wait for the whole device in every call.
        self._stream = torch.cuda.Stream(device)
        torch.cuda.synchronize(device)  # the engine was set up on other streams

    def __call__(self, jobs: Sequence[Job], observe: Observe) -> Floats:
        began, size = time.perf_counter(), next(size for size in BUCKETS if size >= len(jobs))
        batch = batch_of([*jobs, *[jobs[-1]] * (size - len(jobs))], CANVAS_MULTIPLE, self._lay)
        laying = time.perf_counter() - began
        with torch.cuda.stream(self._stream), torch.inference_mode():
            marks = [self._mark()]
            inputs = [torch.from_numpy(part).to(self._device, non_blocking=True) for part in batch]
            marks.append(self._mark())
            on_device = self._engine(inputs)[: len(jobs)]
            marks.append(self._mark())
            # Without waiting, PyTorch copies into page-locked memory, which is far faster.
            rows = on_device.to("cpu", non_blocking=True, copy=True)
            marks.append(self._mark())
        self._stream.synchronize()
        there, compute, back = (start.elapsed_time(end) / 1000 for start, end in pairwise(marks))
        observe("transfer", laying + there + back)
        observe("compute", compute)
        return rows.numpy()

    def _lay(self, jobs: Sequence[Job], canvas: tuple[int, int]) -> Picture:
        """Copy frames into page-locked memory, on all threads. Nothing reads around them."""
        pinned = self._device.type == "cuda"
        canvases = torch.empty(len(jobs), *canvas, dtype=torch.uint8, pin_memory=pinned).numpy()
        parts = [slice(at, at + _FRAMES_PER_COPY) for at in range(0, len(jobs), _FRAMES_PER_COPY)]
        list(self._threads.map(lay_on, (canvases[p] for p in parts), (jobs[p] for p in parts)))
        return canvases

    def _mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event
