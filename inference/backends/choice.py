"""Try the back ends from the fastest down, and take the first that passes its self-check."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from embryostream.inference.backends.base import AbsentError, Backend, UnfitError
from embryostream.inference.backends.cpu import CpuBackend
from embryostream.inference.backends.int16 import Int16Runtime
from embryostream.inference.backends.network import Network, load_network
from embryostream.inference.backends.openvino import OpenVinoRuntime
from embryostream.inference.backends.selfcheck import SelfCheck
from embryostream.schemas.errors import InputError

log = logging.getLogger(__name__)


@dataclass
class Setup:
    """What the back ends are built from."""

    weights: Path
    cache_dir: Path
    cores: int

    @cached_property
    def network(self) -> Network:
        return load_network(self.weights)

    @cached_property
    def self_check(self) -> SelfCheck:
        return SelfCheck(self.weights, self.cache_dir)


class Candidate(NamedTuple):
    name: str
    precision: str
    build: Callable[[Setup], Backend[Any]]


def choose(
    name: str, cpu_precision: str, setup: Setup, threads: Executor
) -> tuple[str, Backend[Any]]:
    """Return a back end's name and the back end. Only "auto" moves from one name to another."""
    candidates = [
        candidate
        for candidate in CANDIDATES
        if name in ("auto", candidate.name)
        and (candidate.name != "cpu" or cpu_precision in ("auto", candidate.precision))
    ]
    if not candidates:
        names = ", ".join(dict.fromkeys(candidate.name for candidate in CANDIDATES))
        raise InputError(f"There is no back end {name!r}. Choose auto or one of {names}.")
    causes = []
    for candidate in candidates:
        try:
            backend = candidate.build(setup)
            if candidate.name != "reference":
                setup.self_check.verify(backend, threads)
        except InputError:
            raise
        except Exception as error:  # drivers and runtimes fail in ways of their own
            cause = error if isinstance(error, UnfitError) else f"{type(error).__name__}: {error}"
            causes.append(f"{candidate.name} in {candidate.precision}: {cause}")
            level = logging.DEBUG if isinstance(error, AbsentError) else logging.WARNING
            if candidate is not candidates[-1]:
                log.log(level, "Passing over %s", causes[-1])
        else:
            log.info("Encoding frames on %s (%s)", candidate.name, backend.detail)
            return candidate.name, backend
    raise InputError(
        f"The back end {name} cannot serve here ({'; '.join(causes)}). "
        "Mend that, or choose another back end: auto takes the best that works."
    )


def _reference(setup: Setup) -> Backend[Any]:
    from embryostream.inference.backends.reference import ReferenceBackend

    return ReferenceBackend(setup.weights)


def _openvino(precision: Literal["bf16", "f32"]) -> Callable[[Setup], Backend[Any]]:
    return lambda setup: CpuBackend(OpenVinoRuntime(setup.network, precision, setup.cores))


def _int16(setup: Setup) -> Backend[Any]:
    return CpuBackend(Int16Runtime(setup.network, setup.cache_dir))


CANDIDATES = [
    Candidate("cpu", "bf16", _openvino("bf16")),
    Candidate("cpu", "int16", _int16),
    Candidate("cpu", "float32", _openvino("f32")),
    Candidate("reference", "float32", _reference),
]
