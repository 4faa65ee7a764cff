"""The `cuda` back end's engine: the frame graph replayed from CUDA graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor, nn

from embryostream.inference.backends.base import BUCKETS

_WARM_UP_RUNS = 3
_MOST_GRAPHS = 3 * len(BUCKETS)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    rows: Tensor


class CudaGraphEngine:
    """Captures a graph for each batch size and canvas, when it is first wanted."""

    detail = "PyTorch, fp16"

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self._network = network  # the graphs hold its weights' addresses, but no references
        torch.backends.cudnn.allow_tf32 = False  # The finder's positions need all of float32.
        self._stream = torch.cuda.Stream(device)
        # One pool is safe: graphs never run at once, and each result is read before the next run.
        self._pool = torch.cuda.graph_pool_handle()
        self._captured = LRUCache[tuple[int, ...], _Captured](_MOST_GRAPHS)

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        if (shape := tuple(inputs[0].shape)) not in self._captured:
            self._captured[shape] = self._capture(inputs)
        captured = self._captured[shape]
        for kept, given in zip(captured.inputs, inputs, strict=True):
            kept.copy_(given)
        captured.graph.replay()
        return captured.rows

    def _capture(self, example: Sequence[Tensor]) -> _Captured:
        inputs = [part.clone() for part in example]
        serving = torch.cuda.current_stream(inputs[0].device)
        self._stream.wait_stream(serving)
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):  # libraries set themselves up outside the capture
                self._network(*inputs)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            rows = self._network(*inputs)
        serving.wait_stream(self._stream)
        return _Captured(graph, inputs, rows)
