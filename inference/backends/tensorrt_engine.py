"""Build a TensorRT engine. `trt` is either `tensorrt` or `tensorrt_rtx`, which share an API."""

import importlib
import logging
from importlib.metadata import packages_distributions
from types import ModuleType
from typing import Any

from embryostream.inference.backends.base import MAX_BATCH, AbsentError, UnfitError
from embryostream.inference.backends.cards import RTX_CAPABILITIES, Card
from embryostream.inference.graph_rows import LONGEST_SIDE
from embryostream.storage.jpeg import MIN_SIDE

_PROFILE = (1, MIN_SIDE // 2), (16, 512), (MAX_BATCH, LONGEST_SIDE)
"""The smallest, the usual and the largest batch and canvas. A long frame may be halved."""

log = logging.getLogger(__name__)


def import_tensorrt(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise AbsentError(f"{error}; pip install '.[{package.replace('_', '-')}]'") from error


def is_rtx(trt: ModuleType) -> bool:
    return trt.__name__ == "tensorrt_rtx"


def make_logger(trt: ModuleType) -> Any:
    """Pass TensorRT's messages to `logging`. It must outlive whatever it is given to."""

    class Logger(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            grave = severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR)
            log.log(logging.ERROR if grave else logging.DEBUG, "TensorRT: %s", message)

    return Logger()


def engine_key(trt: ModuleType, graph: bytes, card: Card) -> tuple[str | bytes, ...]:
    """Give all that an engine depends on. Only its libraries' package names the CUDA version."""
    libraries = packages_distributions().get(f"{trt.__name__}_libs")
    return graph, repr((_PROFILE, card, trt.__name__, trt.__version__, libraries))


def build_engine(trt: ModuleType, logger: Any, graph: bytes, card: Card) -> bytes:
    builder = trt.Builder(logger)
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # What the graph keeps in float32 needs all its digits.
    if is_rtx(trt):
        _aim_at(trt, config, card)
    # Strongly typed: each layer keeps the precision that the graph gives it.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise UnfitError(f"TensorRT cannot read the graph ({causes}); upgrade {trt.__name__}")
    profile = builder.create_optimization_profile()
    for given in map(network.get_input, range(network.num_inputs)):
        # What is left open after the batch is the canvas.
        rest = tuple(given.shape)[1:]
        shapes = [(n, *(side if each < 0 else each for each in rest)) for n, side in _PROFILE]
        profile.set_shape(given.name, *shapes)
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise UnfitError("TensorRT cannot build an engine; its own message is in the log")
    return bytes(engine)


def _aim_at(trt: ModuleType, config: Any, card: Card) -> None:
    """Left to itself, TensorRT-RTX builds for several cards, and not always for this one."""
    if card.capability not in RTX_CAPABILITIES:
        raise UnfitError(f"tensorrt-rtx does not run on the {card}; pip install '.[tensorrt]'")
    config.num_compute_capabilities = 1
    target = getattr(trt.ComputeCapability, "SM{}{}".format(*card.capability))
    if not config.set_compute_capability(target, 0):
        raise UnfitError(f"tensorrt-rtx refuses to build for the {card}")
