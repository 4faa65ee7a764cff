"""Compare a back end with float32 PyTorch on a few frames before it may serve."""

from pathlib import Path

import numpy as np

from embryostream.inference.backends.base import BUCKETS, Floats, Runner, UnfitError
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.graph_rows import Job, named
from embryostream.storage.frame_table import INSIDE
from embryostream.storage.jpeg import decode_grey


def probes() -> list[Job]:
    """Give simulated frames of several stages, optics and sizes, which ship in the package."""
    files = sorted(Path(__file__).with_name("probes").glob("*.jpg"))
    return [Job(decode_grey(file.read_bytes())) for file in files]


def relative_error(vectors: Floats, expected: Floats) -> Floats:
    """Give each vector's distance from the expected one, as a share of that one's length."""
    errors: Floats = np.linalg.norm(vectors - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    return errors


def verify(
    runner: Runner, pipeline: Pipeline, tolerance: float, batched: bool, cache_dir: Path
) -> None:
    """Raise UnfitError if the answer for any probe is off."""
    jobs = probes()
    stored = cached(
        cache_dir, "self-check", pipeline.version, lambda: pipeline.in_child_process("probes")
    )
    expected = np.frombuffer(stored, np.float32).reshape(len(jobs), -1)
    # A GPU runs other kernels for other batch sizes.
    for size in BUCKETS if batched else (len(jobs),):
        rows = np.arange(size) % len(jobs)
        found = _judged(runner([jobs[row] for row in rows], lambda phase, seconds: None))
        for part, wanted in _judged(expected[rows]).items():
            if not (error := np.max(relative_error(found[part], wanted))) <= tolerance:  # or NaN
                raise UnfitError(
                    f"its {part} is {error:.1%} away from float32 PyTorch's, "
                    f"and {tolerance:.1%} is the limit"
                )


def _judged(output: Floats) -> dict[str, Floats]:
    """Cells and pronuclei are left out: they are chosen by rank, and a near tie may swap two."""
    rows = named(output)
    parts = {
        "verdict": rows["quality"][:, None] + 1,
        "stage": np.hstack([rows[name] for name in ("stage", "pronucleus_count", "expansion")]),
        "zona": rows["outlines"][:, INSIDE],
        "embedding": rows["vector"],
    }
    return {name: part for name, part in parts.items() if part.size}
