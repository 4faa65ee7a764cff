"""Take the first back end that starts and passes its self-check."""

import logging

from embryostream.inference.backends.base import AbsentError, NoBackEndError, Runner, UnfitError
from embryostream.inference.backends.candidates import CANDIDATES, Candidate, Setup
from embryostream.inference.backends.pipeline import Pipeline
from embryostream.inference.backends.selfcheck import verify
from embryostream.monitoring.health import preparing
from embryostream.schemas.errors import InputError

log = logging.getLogger(__name__)


@preparing()
def choose(name: str, pipeline: Pipeline, setup: Setup) -> tuple[str, Runner]:
    """Give a back end's name and its runner. Only "auto" tries other names."""
    passed_over: list[tuple[Candidate, str]] = []
    faults = []
    for candidate in _candidates(name):
        try:
            runner = candidate.build(pipeline, setup)
            if candidate.tolerance is not None:
                batched = candidate.name != "cpu"
                verify(runner, pipeline, candidate.tolerance, batched, setup.cache_dir)
        except InputError:
            raise
        except Exception as error:  # drivers and runtimes fail in ways of their own
            cause = str(error) if isinstance(error, UnfitError) else repr(error)
            passed_over.append((candidate, cause))
            if not isinstance(error, AbsentError):
                faults.append((candidate, cause))
            continue
        for faulty, cause in faults:
            log.warning("Passing over %s (%s): %s", faulty.name, faulty.variant, cause)
        log.info("Encoding frames on %s (%s)", candidate.name, runner.detail)
        return candidate.name, runner
    causes = ". ".join(f"{candidate.variant}: {cause}" for candidate, cause in passed_over)
    raise NoBackEndError(name, causes, absent=not faults)


def _candidates(name: str) -> list[Candidate]:
    names = list(dict.fromkeys(candidate.name for candidate in CANDIDATES))
    if name not in ("auto", *names):
        raise InputError(f"There is no back end {name!r}. Choose auto, {', '.join(names)}.")
    return [candidate for candidate in CANDIDATES if name in ("auto", candidate.name)]
