"""The `tensorrt` back end's engine, which reads and writes PyTorch's tensors."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from embryostream.inference.backends.base import MAX_BATCH, OUTPUT, UnfitError
from embryostream.inference.backends.cache import CacheEntry
from embryostream.inference.backends.cards import Card
from embryostream.inference.backends.tensorrt_engine import (
    build_engine,
    engine_key,
    is_rtx,
    make_logger,
)
from embryostream.inference.graph_rows import Batch
from embryostream.schemas.errors import InputError

log = logging.getLogger(__name__)


class TensorRtEngine:
    def __init__(
        self, trt: ModuleType, graph: bytes, row_width: int, device: torch.device, cache_dir: Path
    ) -> None:
        self.detail = f"{trt.__name__} {trt.__version__}, fp16"
        # Allocated first, so that TensorRT finds PyTorch's CUDA context in place.
        self._rows = torch.zeros(MAX_BATCH, row_width, device=device)
        card = Card(torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device))
        key = engine_key(trt, graph, card)

        # Each of these must live as long as those after it.
        self._logger = make_logger(trt)
        self._runtime = trt.Runtime(self._logger)
        entry = CacheEntry(cache_dir, "engine", key)
        build = partial(build_engine, trt, self._logger, graph, card)
        self._engine = self._runtime.deserialize_cuda_engine(plan := entry.get(build))
        if self._engine is None:  # As when the driver has changed since it was built.
            self._engine = self._runtime.deserialize_cuda_engine(entry.get(build, unless=plan))
        self._kernels: _Kernels | None = None
        self._context: Any = None
        if self._engine is not None and is_rtx(trt):
            self._kernels = _Kernels(trt, self._engine, CacheEntry(cache_dir, "kernels", key))
            self._context = self._engine.create_execution_context(self._kernels.config)
        elif self._engine is not None:
            self._context = self._engine.create_execution_context()
        if self._context is None:
            raise UnfitError(
                f"{trt.__name__} cannot run its engine on the {card}; "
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
        if self._kernels:
            self._kernels.keep_those_of(tuple(inputs[0].shape))
        return self._rows[:count]


class _Kernels:
    """TensorRT-RTX compiles kernels for each shape that it meets. These are kept between starts."""

    def __init__(self, trt: ModuleType, engine: Any, entry: CacheEntry) -> None:
        self._entry, self._shapes = entry, set[tuple[int, ...]]()
        self.config = engine.create_runtime_config()
        # Or the self-check would test the fallback kernels that stand in while it compiles.
        eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
        self.config.dynamic_shapes_kernel_specialization_strategy = eager
        self._cache = self.config.create_runtime_cache()
        if stored := entry.read():
            self._cache.deserialize(stored)  # It passes over what no longer suits the machine.
        if not self.config.set_runtime_cache(self._cache):
            raise UnfitError("tensorrt-rtx refused its cache of kernels")

    def keep_those_of(self, shape: tuple[int, ...]) -> None:
        if shape not in self._shapes:
            self._shapes.add(shape)
            try:
                self._entry.replace(bytes(self._cache.serialize()))
            except InputError as error:  # A filled cache may be read-only.
                log.debug("%s", error)
