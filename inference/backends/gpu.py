"""What `cuda` and `tensorrt` share: decoding, cropping and timing around a runner."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from embryostream.inference.backends.base import Floats, Phase, Timings, UnfitError
from embryostream.inference.backends.gpu_frames import crop_frames, decode_frames
from embryostream.inference.backends.network import GREY_CENTRE, GREY_SPREAD
from embryostream.inference.preprocess import Prepared, View

MAX_BATCH = 64
_PHASES: tuple[Phase, ...] = ("decode", "compute", "transfer")


class Runner(Protocol):
    detail: str

    def __call__(self, pixels: Tensor) -> Tensor:
        """Queue up to MAX_BATCH centred crops on the current stream, and give their vectors.

        The next call may overwrite the result.
        """


def find_device() -> torch.device:
    if not torch.cuda.is_available():
        raise UnfitError(
            f"PyTorch {torch.__version__} cannot use the GPU; "
            "install a CUDA build of it that the driver supports"
        )
    return torch.device("cuda", 0)


class GpuBackend:
    batch_size = MAX_BATCH

    def __init__(self, runner: Runner, device: torch.device) -> None:
        self.detail = f"{runner.detail}, {torch.cuda.get_device_name(device)}"
        self._runner = runner
        self._device = device
        # On the default stream, TensorRT would wait for the whole device in every call.
        self._stream = torch.cuda.Stream(device)
        torch.cuda.synchronize(device)  # the runner was set up on other streams

    def stage(self, frame: Prepared, timings: Timings) -> tuple[bytes, View]:
        return frame.jpeg, frame.view

    def finish(self, batch: Sequence[tuple[bytes, View]], timings: Timings) -> Floats:
        jpegs, views = zip(*batch, strict=True)
        with torch.cuda.stream(self._stream), torch.inference_mode():
            marks = [self._mark()]
            crops = crop_frames(decode_frames(jpegs, self._device), views)
            pixels = (crops - GREY_CENTRE) / GREY_SPREAD
            marks.append(self._mark())
            on_device = self._runner(pixels)
            marks.append(self._mark())
            vectors = on_device.to("cpu", copy=True)
            marks.append(self._mark())
        self._stream.synchronize()
        for phase, (start, end) in zip(_PHASES, pairwise(marks), strict=True):
            timings.add(phase, start.elapsed_time(end) / 1000)
        return vectors.numpy()

    def _mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event
