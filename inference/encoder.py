"""From JPEG bytes to morphology and embeddings, on whichever back end suits the machine."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np

from embryostream.inference.backends.base import MAX_BATCH, Floats, Observe, Runner, timed
from embryostream.inference.backends.models import ENCODER_ROLE, Morphology, model_for
from embryostream.inference.backends.weights import find_weights
from embryostream.inference.embedding import DEIT, Embedding, FrameEncoder, describe
from embryostream.inference.morphology import heads
from embryostream.inference.morphology.outlines import draw_masks
from embryostream.inference.morphology.sight import Seen, read
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.preprocess import CROP_SIDE, Picture, Prepared, crop, prepare, turned
from embryostream.schemas.messages import Frame
from embryostream.schemas.morphology import Masks
from embryostream.schemas.quality import Quality
from embryostream.storage.frame_table import FrameTable

BackendName = Literal["auto", "tensorrt", "cuda", "cpu", "reference"]
Observer = Callable[[str, str, str, float], None]


class Encoder:
    """Networks that have passed their self-checks. Threads may share one."""

    def __init__(
        self,
        backend: str,
        embedding: Embedding,
        runners: dict[str, Runner],
        threads: Executor,
        observer: Observer,
    ) -> None:
        self.backend, self.embedding = backend, embedding
        self.description = f"{backend} ({[*runners.values()][-1].detail})"
        self._runners, self._threads, self._observer = runners, threads, observer
        self._running = threading.Lock()

    def embed(
        self, jpegs: Sequence[bytes], masks: Sequence[Masks | None] = (), turn: int = 0
    ) -> FrameTable:
        """Fill in what the pixels say. No frame's row depends on the others.

        `masks`, one for each frame, take the place of the network's outlines. `turn`, from 0 to 7,
        flips and rotates what the encoder sees.
        """
        table = self.embedding.table(len(jpegs))
        masks = masks or [None] * len(jpegs)
        for first in range(0, len(jpegs), MAX_BATCH):
            batch = slice(first, first + MAX_BATCH)
            rows = table[batch]
            good = self._look(rows, jpegs[batch], masks[batch])
            if good and self.embedding.width:
                with timed(self._observe(ENCODER_ROLE), "decode"):
                    each = self._threads.map(self._pictures, good.values())
                    pictures = [turned(picture, turn) for some in each for picture in some]
                rows["vector"][list(good)] = self._encoded(pictures).reshape(len(good), -1)
        return table

    def crops(self, jpegs: Sequence[bytes]) -> list[Picture | None]:
        """Give what the encoder would see of each frame, or None if it is not good."""
        crops: list[Picture | None] = [None] * len(jpegs)
        for first in range(0, len(jpegs), MAX_BATCH):
            batch = jpegs[first : first + MAX_BATCH]
            good = self._look(self.embedding.table(len(batch)), batch, [None] * len(batch))
            for row, (frame, seen) in good.items():
                crops[first + row] = crop(frame.square, seen.view)
        return crops

    def _look(
        self, table: FrameTable, jpegs: Sequence[bytes], masks: Sequence[Masks | None]
    ) -> dict[int, tuple[Prepared, Seen]]:
        """Fill in all but the vectors, and give the good frames by row."""
        with timed(self._observe(Morphology.role), "decode"):
            decoded = list(self._threads.map(prepare, jpegs))
        table["quality"] = [each if isinstance(each, Quality) else Quality.GOOD for each in decoded]
        frames = {row: each for row, each in enumerate(decoded) if isinstance(each, Prepared)}
        outputs = self._run(Morphology.role, [frame.thumbnail for frame in frames.values()])

        good = {}
        with timed(self._observe(Morphology.role), "outline"):
            # In one thread: these are many short calls, which would only queue for the GIL.
            for (row, frame), output in zip(frames.items(), outputs, strict=True):
                seen = read(frame, output, masks[row])
                if isinstance(seen, Quality):
                    table["quality"][row] = seen
                else:
                    good[row] = frame, seen
                    table["sight"][row], table["box"][row] = seen.sight, seen.view.box(frame)
        return good

    def _pictures(self, good: tuple[Prepared, Seen]) -> list[Picture]:
        frame, seen = good
        video = [crop(frame.square, seen.view)] if self.embedding.video else []
        masks = draw_masks(seen.sight["outlines"], seen.view) if self.embedding.masks else []
        return video + masks

    def _encoded(self, pictures: list[Picture]) -> Floats:
        """Most masks of pronuclei and many of cells are blank, and those all have one vector."""
        drawn = [bool(picture.any()) for picture in pictures]
        vectors = np.empty((len(pictures), self.embedding.encoder.width), np.float32)
        if any(drawn):
            vectors[drawn] = self._run(
                ENCODER_ROLE, [p for p, has in zip(pictures, drawn, strict=True) if has]
            )
        if not all(drawn):
            vectors[np.logical_not(drawn)] = self._blank
        return vectors

    @cached_property
    def _blank(self) -> Floats:
        return self._run(ENCODER_ROLE, [np.zeros((CROP_SIDE, CROP_SIDE), np.uint8)])

    def _run(self, role: str, pictures: list[Picture]) -> Floats:
        runner, observe = self._runners[role], self._observe(role)
        with self._running:
            parts = [
                runner(np.stack(pictures[first : first + MAX_BATCH]), observe)
                for first in range(0, len(pictures), MAX_BATCH)
            ] or [np.zeros((0, 0), np.float32)]
        rows = np.concatenate(parts) if parts[1:] else parts[0]
        if not np.isfinite(rows.sum()):
            raise FloatingPointError(f"{self.description} gave a number that is not finite")
        return rows

    def _observe(self, role: str) -> Observe:
        return partial(self._observer, role, self.backend)


def embed(
    encoder: Encoder, frames: Sequence[Frame], masks: Sequence[Masks | None] = ()
) -> FrameTable:
    return describe(frames, encoder.embed([frame.image for frame in frames], masks))


def open_encoder(
    backend: BackendName,
    *,
    cache_dir: Path,
    video: bool = True,
    masks: bool = False,
    morphology: MorphologyWeights | None = None,
    encoder: FrameEncoder = DEIT,
    weights: Path | None = None,
    observer: Observer = lambda model, backend, phase, seconds: None,
) -> Encoder:
    """Start a back end, or raise InputError. One that is named never falls back to another.

    `weights` is the encoder's file; without it, the file comes from Hugging Face.
    """
    from joblib import cpu_count  # unlike os.cpu_count, it heeds a container's CPU limit

    from embryostream.inference.backends.candidates import Setup
    from embryostream.inference.backends.choice import choose

    morphology = morphology or MorphologyWeights.open()
    embedding = Embedding(morphology.sha256, video, masks, encoder)
    models = [model_for(Morphology.role, morphology.sha256, heads.WIDTH, morphology.file)]
    if embedding.width:
        file = weights or find_weights(None, encoder.name, encoder.sha256)
        models.append(model_for(*encoder, file))
    threads = ThreadPoolExecutor(cpu_count(), thread_name_prefix="encoder")
    name, runners = choose(backend, models, Setup(cache_dir, cpu_count(), threads))
    return Encoder(name, embedding, runners, threads, observer)
