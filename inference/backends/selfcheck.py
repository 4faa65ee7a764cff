"""Compare a back end with float32 timm on a few frames before it may serve."""

import subprocess
import sys
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from embryostream.inference.backends.base import Backend, Floats, Staged, Timings, UnfitError
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.probes import draw_probes
from embryostream.inference.backends.weights import WEIGHTS_SHA256
from embryostream.inference.preprocess import crop
from embryostream.schemas.errors import InputError


def relative_error(vectors: Floats, expected: Floats) -> Floats:
    """Give each vector's distance from the expected one, as a share of that one's length."""
    distances, lengths = np.linalg.norm([vectors - expected, expected], axis=-1)
    errors: Floats = distances / lengths
    return errors


class SelfCheck:
    def __init__(self, weights: Path, cache_dir: Path) -> None:
        self._probes = draw_probes()
        crops = b"".join(crop(probe.image, probe.view).tobytes() for probe in self._probes)
        # Keyed by the crops themselves, so any change to probes or preprocessing is noticed.
        stored = cached(
            cache_dir, "self-check", (WEIGHTS_SHA256, crops), lambda: _reference(weights, crops)
        )
        self._expected = np.frombuffer(stored, np.float32).reshape(len(self._probes), -1)

    def verify(self, backend: Backend[Staged], tolerance: float, threads: Executor) -> None:
        """Raise UnfitError if any probe's vector is off."""
        timings = Timings()
        staged = list(threads.map(lambda probe: backend.stage(probe, timings), self._probes))
        # A GPU runs other kernels for other batch sizes.
        errors: list[float] = []
        for size in (1, len(staged) + 1, backend.batch_size):
            rows = np.arange(size) % len(staged)
            vectors = backend.finish([staged[row] for row in rows], timings)
            errors.extend(relative_error(vectors, self._expected[rows]))
        error = np.max(errors)
        if not error <= tolerance:  # NaN fails too
            raise UnfitError(
                f"its vectors are {error:.1%} away from float32 PyTorch's, "
                f"and {tolerance:.1%} is the limit"
            )


def _reference(weights: Path, crops: bytes) -> bytes:
    # -P keeps the working folder off the module path.
    command = [sys.executable, "-P", "-m", f"{__package__}.reference", str(weights)]
    result = subprocess.run(command, input=crops, capture_output=True, check=False)
    if result.returncode:
        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"The encoder's self-check cannot run PyTorch: {cause or 'it was killed'}. "
            "Make sure that torch and timm are installed and that 1 GB of memory is free."
        )
    return result.stdout
