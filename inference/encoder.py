"""From JPEG bytes to morphology and embeddings, on whichever back end suits the machine."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from embryostream.inference.backends.base import MAX_BATCH, Runner, timed
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.weights import find_weights
from embryostream.inference.embedding import DEIT, PIXELS, Embedding, FrameEncoder, describe
from embryostream.inference.graph_rows import LONGEST_SIDE, NO_OUTLINES, SIGHT_PARTS, Job, named
from embryostream.inference.morphology.supplied import count_supplied, supplied_outlines
from embryostream.inference.morphology.weights import MorphologyWeights
from embryostream.inference.opencv_masks import mask_vectors
from embryostream.inference.views import PAPER, TIGHT, View
from embryostream.schemas.errors import InputError
from embryostream.schemas.messages import Frame
from embryostream.schemas.morphology import Masks
from embryostream.schemas.quality import Quality
from embryostream.storage.frame_table import FrameTable
from embryostream.storage.jpeg import UnreadableImageError, WrongSizeError, decode_grey, shape_of

BackendName = Literal["auto", "tensorrt", "cuda", "cpu", "reference"]
Observer = Callable[[str, str, str, float], None]


class Encoder:
    """The frame graph, on a back end that has passed its self-check. Threads may share one."""

    def __init__(
        self,
        backend: str,
        embedding: Embedding,
        runner: Runner,
        threads: Executor,
        observer: Observer,
        mask_runner: Runner | None = None,
    ) -> None:
        self.backend, self.embedding = backend, embedding
        self.description = f"{backend} ({runner.detail})"
        self._runner, self._mask_runner, self._threads = runner, mask_runner, threads
        self._observe = partial(observer, "encoder", backend)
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
            self._fill(table[batch], jpegs[batch], masks[batch], turn)
        for row, supplied in enumerate(masks):
            if supplied and table["quality"][row] == Quality.GOOD:
                count_supplied(table["sight"][row], supplied)
        return table

    def _fill(
        self, table: FrameTable, jpegs: Sequence[bytes], masks: Sequence[Masks | None], turn: int
    ) -> None:
        with timed(self._observe, "decode"):
            decoded = list(self._threads.map(partial(_decoded, turn), jpegs, masks))
        jobs = {row: each for row, each in enumerate(decoded) if isinstance(each, Job)}
        table["quality"] = [Quality.GOOD if isinstance(each, Job) else each for each in decoded]
        if not jobs:
            return
        with self._running:
            output = self._runner(list(jobs.values()), self._observe)
            if self._mask_runner:
                more = mask_vectors(
                    self._mask_runner, [*jobs.values()], named(output), self._observe
                )
                output = np.hstack([output, more])
        if not np.isfinite(output.sum()):
            raise FloatingPointError(f"{self.description} gave a number that is not finite")
        answers, rows = named(output), np.array(list(jobs))
        table["quality"][rows] = answers["quality"]
        good = answers["quality"] == Quality.GOOD
        answers, rows = answers[good], rows[good]
        shapes = np.array([shape_of(jpegs[row]) for row in rows]).reshape(-1, 2)
        table["sight"]["shape"][rows] = shapes
        table["box"][rows] = _in_own_pixels(answers["box"], shapes)
        table["vector"][rows] = answers["vector"]
        for name in SIGHT_PARTS:
            table["sight"][name][rows] = answers[name]


def _decoded(turn: int, jpeg: bytes, masks: Masks | None) -> Job | Quality:
    try:
        pixels = decode_grey(jpeg, LONGEST_SIDE)
    except WrongSizeError:
        return Quality.WRONG_SIZE
    except UnreadableImageError:
        return Quality.DAMAGED
    return Job(pixels, turn, supplied_outlines(masks) if masks else NO_OUTLINES)


def _in_own_pixels(boxes: NDArray[np.float32], shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    doubled = boxes * (1 + (shapes.max(1, keepdims=True) > LONGEST_SIDE))
    sides = np.minimum(doubled[:, 2].round(), shapes.min(1))
    return np.column_stack([doubled[:, :2], sides]).astype(np.int64)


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
    view: View | None = None,
    observer: Observer = lambda model, backend, phase, seconds: None,
) -> Encoder:
    """Start a back end, or raise InputError. One that is named never falls back to another.

    `weights` is the encoder's file; without it, the file comes from Hugging Face. The `view` is by
    default the tight one, if the morphology network has a finder.
    """
    from joblib import cpu_count  # unlike os.cpu_count, it heeds a container's CPU limit

    from embryostream.inference.backends.candidates import Setup
    from embryostream.inference.backends.choice import choose

    morphology = morphology or MorphologyWeights.open()
    embedding = Embedding(morphology.sha256, video, masks, encoder, view_for(morphology, view))
    if embedding.width and encoder != PIXELS:
        weights = weights or find_weights(None, encoder.name, encoder.sha256)
    threads = ThreadPoolExecutor(cpu_count(), thread_name_prefix="encoder")
    setup, drawn_apart = Setup(cache_dir, cpu_count(), threads), masks and not morphology.has_finder
    pipeline = partial(Pipeline, morphology_weights=morphology.file, encoder_weights=weights)
    in_graph = embedding._replace(masks=masks and not drawn_apart)
    name, runner = choose(backend, pipeline(embedding=in_graph), setup)
    mask_runner = None
    if drawn_apart:
        pictures = pipeline(
            embedding=embedding._replace(video=True, masks=False), pictures_only=True
        )
        mask_runner = choose(name, pictures, setup)[1]
    return Encoder(name, embedding, runner, threads, observer, mask_runner)


def view_for(morphology: MorphologyWeights, wanted: View | None) -> View:
    if wanted == TIGHT and not morphology.has_finder:
        raise InputError(
            f"{morphology.folder}: is a network with no finder, so it cannot give the tight view. "
            "Give --view paper, or `embryostream tune` it again."
        )
    return wanted or (TIGHT if morphology.has_finder else PAPER)
