"""The `reference` back end: the frame graph in float32 PyTorch, which the others are judged by."""

from collections.abc import Sequence

import torch
from torch import nn

from embryostream.inference.backends.base import Floats, Observe, timed
from embryostream.inference.graph_rows import Job, batch_of

_BATCH = 16


class ReferenceRunner:
    detail = "PyTorch, float32"

    def __init__(self, graph: nn.Module) -> None:
        self._graph = graph

    def __call__(self, jobs: Sequence[Job], observe: Observe) -> Floats:
        with timed(observe, "compute"), torch.inference_mode():
            batches = (batch_of(jobs[at : at + _BATCH]) for at in range(0, len(jobs), _BATCH))
            return torch.cat([self._graph(*map(torch.from_numpy, b)) for b in batches]).numpy()
