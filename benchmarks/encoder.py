"""Time JPEG bytes to embeddings on each back end, beside a batched Pillow and timm loop.

The back ends also check each frame and find its embryo. The peer is given the box.
"""

import io
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from joblib import cpu_count
from PIL import Image
from platformdirs import user_cache_path

from embryostream.inference.backends.selfcheck import relative_error
from embryostream.inference.backends.weights import find_weights
from embryostream.inference.encoder import ENCODER, BackendName, Encoder, open_encoder
from embryostream.inference.preprocess import CROP_SIDE, Prepared, prepare
from embryostream.schemas.errors import InputError
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg
from embryostream.storage.jpeg import with_end_marker

FRAMES = 48
ROUNDS = 3
PEER_BATCH = 16
PEER = "peer: Pillow, timm float32"
TUNED: tuple[BackendName, ...] = ("cpu", "cuda", "tensorrt")
REAL_FOLDERS = {500: "nantes/sequences", 800: "stork-v"}


class Peer:
    def __init__(self) -> None:
        weights = {"file": str(find_weights())}
        self._model = timm.create_model(
            ENCODER, pretrained=True, num_classes=0, pretrained_cfg_overlay=weights
        ).eval()
        config: Any = self._model.pretrained_cfg
        self._mean, self._std = (torch.tensor(config[x]).view(3, 1, 1) for x in ("mean", "std"))

    @torch.inference_mode()
    def embed(self, frames: Sequence[Prepared]) -> None:
        for first in range(0, len(frames), PEER_BATCH):
            crops = np.stack([self._crop(frame) for frame in frames[first : first + PEER_BATCH]])
            self._model((torch.from_numpy(crops)[:, None] / 255 - self._mean) / self._std)

    @staticmethod
    def _crop(frame: Prepared) -> Image.Image:
        left, top, side = frame.view.left, frame.view.top, frame.view.side
        grey = Image.open(io.BytesIO(with_end_marker(frame.jpeg))).convert("L")
        box = grey.crop((left, top, left + side, top + side))
        return box.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR)


def frame_sets() -> Iterator[tuple[str, list[bytes]]]:
    embryos = [embryo for cycle in draw_cohort(FRAMES, seed=8) for embryo in cycle.embryos]
    moments = list(zip(embryos, np.linspace(10, 115, FRAMES), strict=False))
    for side in (500, 800):
        yield f"simulated {side} px", [render_jpeg(*moment, side) for moment in moments]
    if real_data := os.environ.get("EMBRYOSTREAM_REAL_DATA"):
        for side, folder in REAL_FOLDERS.items():
            paths = sorted(Path(real_data, folder).rglob("*.jp*g"))
            spread_out = paths[:: max(len(paths) // FRAMES, 1)][:FRAMES]
            yield f"real {side} px", [path.read_bytes() for path in spread_out]


def tuned_encoders(cache_dir: Path) -> Iterator[Encoder]:
    for name in TUNED:
        try:
            yield open_encoder(name, cache_dir=cache_dir)
        except InputError as error:
            print(f"Left out: {error}", file=sys.stderr)


def median_seconds(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Take turns, so that a busy spell of the machine hits every job alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            time.sleep(0.05)  # PyTorch's threads spin for a while after their work
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    cache_dir = user_cache_path("embryostream")
    torch.set_num_threads(cpu_count())
    peer = Peer()
    reference = open_encoder("reference", cache_dir=cache_dir)
    encoders = list(tuned_encoders(cache_dir))
    row = "{:<18}{:<46}{:>9}{:>8}{:>12}{:>13}".format
    print(f"JPEG bytes to embeddings on {cpu_count()} cores, median of {ROUNDS} rounds")
    print(row("frames", "path", "frames/s", "x peer", "mean error", "worst error"))
    for label, candidates in frame_sets():
        frames = [frame for frame in map(prepare, candidates) if isinstance(frame, Prepared)]
        jpegs = [frame.jpeg for frame in frames]
        peer.embed(frames[:PEER_BATCH])
        expected = reference.embed(jpegs).vectors
        errors = {e.description: relative_error(e.embed(jpegs).vectors, expected) for e in encoders}
        seconds = median_seconds(
            {PEER: partial(peer.embed, frames)}
            | {encoder.description: partial(encoder.embed, jpegs) for encoder in encoders}
        )
        for name, taken in seconds.items():
            speed = f"{len(frames) / taken:.1f}", f"{seconds[PEER] / taken:.2f}"
            error = [
                f"{of(errors[name]):.2%}" if name in errors else "" for of in (np.mean, np.max)
            ]
            print(row(label, name, *speed, *error).rstrip(), flush=True)


if __name__ == "__main__":
    main()
