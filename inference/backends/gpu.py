"""What `cuda` and `tensorrt` share: moving frames and timing around an engine."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from embryostream.inference.backends.base import Floats, Observe, UnfitError
from embryostream.inference.graph_rows import Job, batch_of

CANVAS_MULTIPLE = 128
"""Frames of nearly one size share a canvas, and so an engine's preparations."""


class Engine(Protocol):
    detail: str

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """Queue a Batch of up to MAX_BATCH frames on the current stream, and give their rows.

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
    def __init__(self, engine: Engine, device: torch.device) -> None:
        self.detail = f"{engine.detail}, {torch.cuda.get_device_name(device)}"
        self._engine = engine
        self._device = device
        # On the default stream, TensorRT would wait for the whole device in every call.
        self._stream = torch.cuda.Stream(device)
        torch.cuda.synchronize(device)  # the engine was set up on other streams

    def __call__(self, jobs: Sequence[Job], observe: Observe) -> Floats:
        batch = batch_of(jobs, CANVAS_MULTIPLE)
        with torch.cuda.stream(self._stream), torch.inference_mode():
            marks = [self._mark()]
            inputs = [torch.from_numpy(part).to(self._device) for part in batch]
            marks.append(self._mark())
            on_device = self._engine(inputs)
            marks.append(self._mark())
            # Without waiting, PyTorch copies into page-locked memory, which is far faster.
            rows = on_device.to("cpu", non_blocking=True, copy=True)
            marks.append(self._mark())
        self._stream.synchronize()
        there, compute, back = (start.elapsed_time(end) / 1000 for start, end in pairwise(marks))
        observe("transfer", there + back)
        observe("compute", compute)
        return rows.numpy()

    def _mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event
