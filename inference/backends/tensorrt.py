"""The `tensorrt` back end's engine, which reads and writes PyTorch's tensors."""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from embryostream.inference.backends.base import MAX_BATCH, OUTPUT, UnfitError
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.tensorrt_engine import cached_engine, make_logger
from embryostream.inference.graph_rows import Batch, row_width


class TensorRtEngine:
    def __init__(
        self,
        trt: ModuleType,
        pipeline: Pipeline,
        graph: bytes,
        device: torch.device,
        cache_dir: Path,
    ) -> None:
        self.detail = f"{trt.__name__} {trt.__version__}, fp16"
        # Allocated first, so that TensorRT finds PyTorch's CUDA context in place.
        self._rows = torch.zeros(MAX_BATCH, row_width(pipeline.embedding.width), device=device)
        gpu = f"{torch.cuda.get_device_name(device)} {torch.cuda.get_device_capability(device)}"

        # Each of these four must live as long as the next.
        self._logger = make_logger(trt)
        self._runtime = trt.Runtime(self._logger)
        self._engine = self._runtime.deserialize_cuda_engine(
            cached_engine(trt, self._logger, graph, MAX_BATCH, gpu, cache_dir)
        )
        self._context: Any = None
        if self._engine is not None:
            self._context = self._engine.create_execution_context()
        if self._context is None:
            raise UnfitError(
                f"{trt.__name__} cannot run its engine on the {gpu}; "
                "make sure that it supports this GPU and that memory is free"
            )
        if not self._context.set_tensor_address(OUTPUT, self._rows.data_ptr()):
            raise UnfitError(f"TensorRT refused the address of {OUTPUT}")

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        count, stream = len(inputs[0]), torch.cuda.current_stream(self._rows.device).cuda_stream
        bound = all(
            self._context.set_input_shape(name, tuple(tensor.shape))
            and self._context.set_tensor_address(name, tensor.data_ptr())
            for name, tensor in zip(Batch._fields, inputs, strict=True)
        )
        # TensorRT fails by returning False, which would leave the last batch's rows in place.
        if not (bound and self._context.execute_async_v3(stream)):
            raise RuntimeError(f"TensorRT did not run a batch of {count}; see the log")
        return self._rows[:count]
