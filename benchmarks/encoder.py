"""JPEG bytes to embeddings, and to whole rows, beside the peers and the released code.

Usage: encoder.py [cpu | gpu]. The peers are given the embryo's box. Ours always finds it.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice

import numpy as np
import onnx
import torch
from common import CACHE, frame_sets, median_seconds, print_header, print_row
from joblib import cpu_count
from peers import NvJpegAndCompile, OpenCvAndOpenVino, PillowAndTimm
from released import COMMIT, Released

from embryostream.inference.backends.candidates import Setup
from embryostream.inference.backends.openvino import OpenVinoRunner
from embryostream.inference.encoder import open_encoder
from embryostream.inference.graph_rows import Job
from embryostream.inference.views import PAPER, TIGHT
from embryostream.schemas.errors import InputError
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import decode_grey
from support.compare import shipped_pipeline

FRAMES = 64
ROUNDS = 5


class UpToTheEmbedding:
    """The product's own graph, less what only morphology needs, which no peer computes."""

    def __init__(self):
        self._threads = ThreadPoolExecutor(cpu_count())
        setup = Setup(CACHE, cpu_count(), self._threads)
        model = onnx.load_from_string(setup.graph(shipped_pipeline(), "cpu"))
        inputs, vector = [each.name for each in model.graph.input], model.graph.node[-1].input[-1]
        cut = onnx.utils.Extractor(model).extract_model(inputs, [vector])
        self._run = OpenVinoRunner(cut.SerializeToString(), cpu_count(), self._threads)

    def __call__(self, jpegs, boxes):
        jobs = [Job(pixels) for pixels in self._threads.map(decode_grey, jpegs)]
        return self._run(jobs, lambda *_: None)


def whole(embed):
    return lambda jpegs, boxes: embed(jpegs)


def compare(contestants, size, sets):
    """Print a row of frames a second for each contestant."""
    columns = []
    for _, jpegs, boxes in sets:
        batch = [list(islice(cycle(column), size)) for column in (jpegs, boxes)]
        jobs = {name: partial(run, *batch) for name, run in contestants.items()}
        columns.append(median_seconds(jobs, ROUNDS))
    print_header(f"Frames a second, batch of {size}", *(label for label, _, _ in sets))
    for name in contestants:
        print_row(name, *(f"{size / seconds[name]:.0f}" for seconds in columns))


def on_a_gpu():
    for backend in ("cuda", "tensorrt"):
        try:
            yield f"Whole rows on {backend}", whole(open_encoder(backend, cache_dir=CACHE).embed)
        except InputError as error:
            print(f"Left out: {error}", file=sys.stderr)


def main():
    wanted = sys.argv[1:] or ["cpu", "gpu"]
    torch.set_num_threads(cpu_count())
    ours, sets = open_encoder("cpu", cache_dir=CACHE), []
    for label, jpegs in frame_sets(FRAMES):
        found = ours.embed(jpegs)
        good = np.flatnonzero(found["quality"] == Quality.GOOD)
        sets.append((label, [jpegs[index] for index in good], found["box"][good].tolist()))
    if "cpu" in wanted:
        contestants = {
            "Whole rows": whole(ours.embed),
            f"Whole rows at {COMMIT}": whole(Released()),
            "Embeddings": UpToTheEmbedding(),
            "Pillow and timm, the paper's view": PillowAndTimm(PAPER),
            "OpenCV and OpenVINO, the paper's view": OpenCvAndOpenVino(PAPER),
            "Pillow and timm, our view": PillowAndTimm(TIGHT),
            "OpenCV and OpenVINO, our view": OpenCvAndOpenVino(TIGHT),
        }
        compare(contestants, FRAMES, sets)
        compare(contestants, 1, sets[:1])
        others = {
            "Morphology alone": open_encoder("cpu", cache_dir=CACHE, video=False),
            "With v+v'": open_encoder("cpu", cache_dir=CACHE, masks=True),
            "With v, on the paper's view": open_encoder("cpu", cache_dir=CACHE, view=PAPER),
        }
        compare({name: whole(each.embed) for name, each in others.items()}, FRAMES, sets[:1])
    if "gpu" in wanted and (contestants := dict(on_a_gpu())):
        for size in (16, 256):
            compare(contestants | {"nvJPEG and torch.compile": NvJpegAndCompile()}, size, sets)


if __name__ == "__main__":
    main()
