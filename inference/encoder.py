"""From JPEG bytes to embeddings, on whichever back end suits the machine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from embryostream.inference.backends.base import Backend, Floats, Timings
from embryostream.inference.backends.weights import EMBEDDING_WIDTH, ENCODER, find_weights
from embryostream.inference.preprocess import View, prepare
from embryostream.schemas.quality import Quality

__all__ = ["EMBEDDING_WIDTH", "ENCODER", "BackendName", "Embedded", "Encoder", "open_encoder"]

BackendName = Literal["auto", "tensorrt", "cuda", "cpu", "reference"]
CpuPrecision = Literal["auto", "bf16", "float32"]
Observer = Callable[[str, str, float], None]


@dataclass(frozen=True)
class Embedded:
    """One entry per frame. A frame that is not GOOD has no view, and zeros for a vector."""

    quality: list[Quality]
    views: list[View | None]
    vectors: Floats


class _Frame(NamedTuple):
    quality: Quality
    view: View | None = None
    staged: Any = None


class Encoder:
    """A back end that has passed its self-check. Threads may share one."""

    def __init__(
        self,
        name: str,
        backend: Backend[Any],
        threads: Executor,
        cores: int,
        observe: Observer | None,
    ) -> None:
        self.backend = name
        self.description = f"{name} ({backend.detail})"
        self._backend = backend
        self._threads = threads
        self._observe = observe
        self._finishing = threading.Lock()
        # `prepare` is many short calls. Threads that are in it together lose more time handing
        # the GIL back and forth than they do waiting here once, which puts them out of step.
        self._preparing = threading.Semaphore(max(cores // 2, 1))

    def embed(self, jpegs: Sequence[bytes]) -> Embedded:
        """Judge, crop and embed frames. No frame's vector depends on the others."""
        embedded = Embedded([], [], np.zeros((len(jpegs), EMBEDDING_WIDTH), np.float32))
        for frames, timings in self._staged_batches(jpegs):
            good = {
                row: frame.staged
                for row, frame in enumerate(frames, start=len(embedded.quality))
                if frame.quality is Quality.GOOD
            }
            if good:
                with self._finishing:
                    embedded.vectors[list(good)] = self._backend.finish([*good.values()], timings)
            embedded.quality.extend(frame.quality for frame in frames)
            embedded.views.extend(frame.view for frame in frames)
            if self._observe:
                for phase, seconds in timings.totals().items():
                    self._observe(self.backend, phase, seconds)
        if not np.isfinite(embedded.vectors).all():
            raise FloatingPointError(f"{self.description} gave a vector that is not finite")
        return embedded

    def _staged_batches(self, jpegs: Sequence[bytes]) -> Iterator[tuple[list[_Frame], Timings]]:
        """Keep the threads one batch ahead of the caller, and no further."""
        size = self._backend.batch_size

        def begin(first: int) -> tuple[Iterator[_Frame], Timings]:
            batch, timings = jpegs[first : first + size], Timings()
            return self._threads.map(lambda jpeg: self._stage(jpeg, timings), batch), timings

        ahead = begin(0)
        for first in range(0, len(jpegs), size):
            (frames, timings), ahead = ahead, begin(first + size)
            yield list(frames), timings

    def _stage(self, jpeg: bytes, timings: Timings) -> _Frame:
        with self._preparing, timings.measure("decode"):
            prepared = prepare(jpeg)
        if isinstance(prepared, Quality):
            return _Frame(prepared)
        return _Frame(Quality.GOOD, prepared.view, self._backend.stage(prepared, timings))


def open_encoder(
    backend: BackendName,
    *,
    cache_dir: Path,
    weights_dir: Path | None = None,
    observe: Observer | None = None,
    cpu_precision: CpuPrecision = "auto",
) -> Encoder:
    """Start a back end, or raise InputError. One that is named never falls back to another.

    `observe(backend, phase, seconds)` is called once for each phase of each batch.
    """
    from joblib import cpu_count  # unlike os.cpu_count, it heeds a container's CPU limit

    from embryostream.inference.backends.candidates import Setup
    from embryostream.inference.backends.choice import choose

    setup = Setup(find_weights(weights_dir), cache_dir, cpu_count())
    threads = ThreadPoolExecutor(setup.cores, thread_name_prefix="encoder")
    return Encoder(*choose(backend, cpu_precision, setup, threads), threads, setup.cores, observe)
