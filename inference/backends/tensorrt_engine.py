"""Build a TensorRT engine. `trt` is either `tensorrt` or `tensorrt_rtx`, which share an API."""

import importlib
import logging
from pathlib import Path
from types import ModuleType
from typing import Any

from embryostream.inference.backends.base import AbsentError, UnfitError
from embryostream.inference.backends.cache import cached
from embryostream.inference.graph_rows import LONGEST_SIDE
from embryostream.storage.jpeg import MIN_SIDE

_USUAL_BATCH, _USUAL_SIDE = 16, 512  # one dish

log = logging.getLogger(__name__)


def import_tensorrt(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise AbsentError(f"{error}; pip install {package.replace('_', '-')}") from error


def make_logger(trt: ModuleType) -> Any:
    """Pass TensorRT's messages to `logging`. It must outlive whatever it is given to."""

    class Logger(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            grave = severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR)
            log.log(logging.ERROR if grave else logging.DEBUG, "TensorRT: %s", message)

    return Logger()


def cached_engine(
    trt: ModuleType, logger: Any, graph: bytes, max_batch: int, gpu: str, cache_dir: Path
) -> bytes:
    """Give the serialised engine for this graph, GPU and version of TensorRT."""
    key = (graph, f"{_USUAL_BATCH} {max_batch}", gpu, trt.__name__, trt.__version__)
    return cached(cache_dir, "engine", key, lambda: _build(trt, logger, graph, max_batch))


def _build(trt: ModuleType, logger: Any, graph: bytes, max_batch: int) -> bytes:
    builder = trt.Builder(logger)
    # Strongly typed: each layer keeps the precision that the graph gives it.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise UnfitError(f"TensorRT cannot read the graph ({causes}); upgrade {trt.__name__}")
    profile = builder.create_optimization_profile()
    for given in map(network.get_input, range(network.num_inputs)):
        sizes = zip(
            (1, _USUAL_BATCH, max_batch), (MIN_SIDE, _USUAL_SIDE, LONGEST_SIDE), strict=True
        )
        # What is left open after the batch is the canvas.
        rest = tuple(given.shape)[1:]
        shapes = [(n, *(side if each < 0 else each for each in rest)) for n, side in sizes]
        profile.set_shape(given.name, *shapes)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise UnfitError("TensorRT cannot build an engine; its own message is in the log")
    return bytes(engine)
