"""What every back end offers, and how it declines."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.preprocess import Prepared

Floats = NDArray[np.float32]
Phase = Literal["decode", "transfer", "compute"]
Staged = TypeVar("Staged")


class UnfitError(Exception):
    """This back end cannot serve here. The message gives the cause and the remedy."""


class AbsentError(UnfitError):
    """The machine lacks the hardware or the package, which is no fault."""


class Timings:
    """The seconds that one batch spends in each phase, summed over threads."""

    def __init__(self) -> None:
        self._spans: list[tuple[Phase, float]] = []

    def add(self, phase: Phase, seconds: float) -> None:
        self._spans.append((phase, seconds))

    @contextmanager
    def measure(self, phase: Phase) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(phase, time.perf_counter() - start)

    def totals(self) -> dict[Phase, float]:
        totals: dict[Phase, float] = {}
        for phase, seconds in self._spans:
            totals[phase] = totals.get(phase, 0.0) + seconds
        return totals


class Backend(Protocol[Staged]):
    """Turns good frames into vectors in two steps, and shares the work out as suits it."""

    detail: str
    batch_size: int

    def stage(self, frame: Prepared, timings: Timings) -> Staged:
        """Do one frame's share. Many threads call this at once."""

    def finish(self, batch: Sequence[Staged], timings: Timings) -> Floats:
        """Give the vectors of 1 to `batch_size` frames. One thread calls this at a time."""
