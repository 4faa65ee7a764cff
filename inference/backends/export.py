"""Jobs that need PyTorch once, run by `Pipeline.in_child_process`. Each prints its answer."""

import sys

import numpy as np
import torch

from embryostream.inference.backends.base import MAX_BATCH, OUTPUT
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.reference import ReferenceRunner
from embryostream.inference.backends.selfcheck import probes
from embryostream.inference.graph_rows import Batch, Job, batch_of


def probe_rows(pipeline: Pipeline) -> bytes:
    return ReferenceRunner(pipeline.module())(probes(), lambda phase, seconds: None).tobytes()


def onnx_graph(pipeline: Pipeline, *, for_gpu: bool) -> bytes:
    """A GPU gets 16-bit networks and batches. The CPU gets float32 and one frame at a time."""
    module = pipeline.module().half() if for_gpu else pipeline.module()
    example = batch_of([Job(np.zeros((480, 600), np.uint8))] * (2 if for_gpu else 1))
    batch = {0: torch.export.Dim("batch", max=MAX_BATCH)} if for_gpu else {}
    canvas = batch | dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)
    program = torch.onnx.export(
        module,
        tuple(map(torch.from_numpy, example)),
        input_names=list(Batch._fields),
        output_names=[OUTPUT],
        dynamic_shapes=(canvas, batch, batch, batch),
        verbose=False,
    )
    assert program is not None
    return bytes(program.model_proto.SerializeToString())


if __name__ == "__main__":
    given, job = Pipeline.model_validate_json(sys.argv[1]), sys.argv[2]
    answer = probe_rows(given) if job == "probes" else onnx_graph(given, for_gpu=job == "gpu")
    sys.stdout.buffer.write(answer)
