"""What every back end offers, and how it declines."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.graph_rows import Job

Floats = NDArray[np.float32]
Phase = Literal["decode", "transfer", "compute"]
Observe = Callable[[Phase, float], None]

MAX_BATCH = 64
OUTPUT = "rows"  # its name in an exported graph


class UnfitError(Exception):
    """This back end cannot serve here. The message gives the cause and the remedy."""


class AbsentError(UnfitError):
    """The machine lacks the hardware or the package, which is no fault."""


@contextmanager
def timed(observe: Observe, phase: Phase) -> Iterator[None]:
    start = time.perf_counter()
    yield
    observe(phase, time.perf_counter() - start)


class Runner(Protocol):
    """The frame graph on one back end."""

    detail: str

    def __call__(self, jobs: Sequence[Job], observe: Observe) -> Floats:
        """Give a row for each of 1 to MAX_BATCH frames. One thread calls at a time."""
