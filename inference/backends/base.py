"""What every back end offers, and how it declines."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.graph_rows import Job
from embryostream.schemas.errors import InputError

Floats = NDArray[np.float32]
Phase = Literal["decode", "transfer", "compute"]
Observe = Callable[[Phase, float], None]

MAX_BATCH = 64
BUCKETS = 1, 2, 4, 8, 16, 32, MAX_BATCH
"""A GPU prepares each size of batch anew, so batches are filled up to one of these."""
OUTPUT = "rows"  # its name in an exported graph


class UnfitError(Exception):
    """This back end cannot serve here. The message gives the cause and the remedy."""


class AbsentError(UnfitError):
    """The machine lacks the hardware or the package, which is no fault."""


class NoBackEndError(InputError):
    """None of the back ends that were asked for can serve. If `absent`, none was even there."""

    def __init__(self, name: str, causes: str, absent: bool) -> None:
        super().__init__(
            f"The back end {name} cannot serve here. {causes}. "
            "Mend that, or choose another back end: auto takes the best that works."
        )
        self.causes, self.absent = causes, absent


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
