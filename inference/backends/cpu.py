"""The `cpu` back end: each thread takes one frame all the way, so batching changes nothing."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from embryostream.inference.backends.base import Floats, Timings
from embryostream.inference.backends.network import centred
from embryostream.inference.preprocess import Prepared, crop


class Runtime(Protocol):
    detail: str

    def __call__(self, pixels: Floats) -> Floats:
        """Embed one centred crop. Many threads call this at once."""


class CpuBackend:
    batch_size = 64

    def __init__(self, runtime: Runtime) -> None:
        self.detail = runtime.detail
        self._runtime = runtime

    def stage(self, frame: Prepared, timings: Timings) -> Floats:
        with timings.measure("decode"):
            pixels = centred(crop(frame.image, frame.view))
        with timings.measure("compute"):
            return self._runtime(pixels)

    def finish(self, batch: Sequence[Floats], timings: Timings) -> Floats:
        return np.stack(batch)
