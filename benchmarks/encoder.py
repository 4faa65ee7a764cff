"""JPEG bytes to embeddings on each back end that runs here, beside its peers.

Usage: encoder.py [cpu | gpu]. Everyone is given the box. Finding it has a table of its own.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from common import CACHE, frame_sets, median_seconds, print_header, print_row
from joblib import cpu_count
from peers import NvJpegAndCompile, OpenCvAndOpenVino, PillowAndTimm

from embryostream.inference.backends.base import MAX_BATCH
from embryostream.inference.backends.candidates import Setup
from embryostream.inference.backends.choice import choose
from embryostream.inference.backends.models import ENCODER_ROLE, model_for
from embryostream.inference.backends.openvino import import_silently
from embryostream.inference.backends.selfcheck import relative_error
from embryostream.inference.backends.weights import find_weights
from embryostream.inference.embedding import DEIT
from embryostream.inference.encoder import open_encoder
from embryostream.inference.preprocess import View, crop, prepare, square_in
from embryostream.schemas.errors import InputError
from embryostream.schemas.quality import Quality

FRAMES = 48
GFLOP_PER_FRAME = 2.3
"""DeiT-Ti's matrix products, with one grey channel and only the class token in the last block."""


class Ours:
    """The steps of `Encoder.embed` that the peers have too, the check for damage included."""

    def __init__(self, backend):
        self._threads = ThreadPoolExecutor(cpu_count())
        setup, model = Setup(CACHE, cpu_count(), self._threads), model_for(*DEIT, find_weights())
        self._run = choose(backend, [model], setup)[1][ENCODER_ROLE]

    def __call__(self, jpegs, boxes):
        crops = np.stack(list(self._threads.map(self._crop, jpegs, boxes)))
        batches = np.split(crops, range(MAX_BATCH, len(crops), MAX_BATCH))
        return np.concatenate([self._run(batch, lambda *_: None) for batch in batches])

    def _crop(self, jpeg, box):
        frame = prepare(jpeg)
        left, top, side = square_in(frame.height, frame.width)
        return crop(frame.square, View((box[0] - left) / side, (box[1] - top) / side, 128, 40))


def available(*backends):
    for backend in backends:
        try:
            yield backend, Ours(backend)
        except InputError as error:
            print(f"Left out: {error}", file=sys.stderr)


def compare(contestants, batches, sets):
    reference = Ours("reference")
    print_header("Frames", "Batch", *(f"{name}: ms, frames/s" for name in contestants), "Error")
    for label, jpegs, boxes in sets:
        expected = reference(jpegs[:8], boxes[:8])
        ours = (each for each in contestants.values() if isinstance(each, Ours))
        error = max(relative_error(each(jpegs[:8], boxes[:8]), expected).max() for each in ours)
        for size in batches:
            batch = [list(islice(cycle(column), size)) for column in (jpegs, boxes)]
            seconds = median_seconds({n: partial(run, *batch) for n, run in contestants.items()})
            cells = (f"{1000 * taken:.2f}, {size / taken:.1f}" for taken in seconds.values())
            print_row(label, size, *cells, f"{error:.3%}")


def whole_frames(backend, sets):
    inputs = {"Morphology": (False, False), "With v": (True, False), "With v+v'": (True, True)}
    encoders = {
        name: open_encoder(backend, cache_dir=CACHE, video=video, masks=masks)
        for name, (video, masks) in inputs.items()
    }
    print_header(f"Frames/s on {backend}", *inputs)
    for label, jpegs, _ in sets:
        seconds = median_seconds({n: partial(e.embed, jpegs[:24]) for n, e in encoders.items()})
        print_row(label, *(f"{len(jpegs[:24]) / taken:.1f}" for taken in seconds.values()))


def ceiling():
    square = np.ones((2048, 2048), np.float32)
    ops = (openvino := import_silently()).opset13
    left = ops.parameter(square.shape, np.float32)
    product = openvino.Model(ops.matmul(left, ops.constant(square), False, False), [left])
    compiled = openvino.compile_model(product, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    jobs = {
        "OpenVINO": lambda: compiled(square),
        "NumPy": lambda: square @ square,
        "PyTorch": lambda: (t := torch.from_numpy(square)) @ t,
    }
    rate = 2 * len(square) ** 3 / min(median_seconds(jobs).values()) / 1e9
    print(f"\nFloat32 reaches {rate:.0f} GFLOP/s: at most {rate / GFLOP_PER_FRAME:.0f} frames/s.")


def main():
    wanted = sys.argv[1:] or ["cpu", "gpu"]
    torch.set_num_threads(cpu_count())
    finder, sets = open_encoder("cpu", cache_dir=CACHE, video=False), []
    for label, jpegs in frame_sets(FRAMES):
        found = finder.embed(jpegs)
        good = np.flatnonzero(found["quality"] == Quality.GOOD)
        sets.append((label, [jpegs[index] for index in good], found["box"][good].tolist()))
    if "cpu" in wanted:
        peers = {
            "Pillow and timm": PillowAndTimm(),
            "OpenCV and OpenVINO, float32": OpenCvAndOpenVino("f32"),
            "OpenCV and stock OpenVINO": OpenCvAndOpenVino(),
        }
        compare(dict(available("cpu")) | peers, (1, 64), sets)
        ceiling()
        whole_frames("cpu", sets)
    if "gpu" in wanted and (ours := dict(available("cuda", "tensorrt"))):
        compare(ours | {"nvJPEG and torch.compile": NvJpegAndCompile()}, (16, 256), sets)
        for backend in ours:
            whole_frames(backend, sets)


if __name__ == "__main__":
    main()
