"""Whether a process is alive and ready, and patience with servers that are not."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import tenacity

from embryostream.schemas.errors import UnavailableError

T = TypeVar("T")
log = logging.getLogger(__name__)

STUCK_SECONDS = 300
PREPARING_SECONDS = 3600
_excused_until: dict[int, float] = {}
"""By thread: until when the process counts as making progress, whatever it seems to do."""


@contextmanager
def preparing() -> Iterator[None]:
    """Excuse a long build, which a restart would only begin again."""
    thread = threading.get_ident()
    _excused_until[thread] = time.monotonic() + PREPARING_SECONDS
    try:
        yield
    finally:
        _excused_until[thread] = time.monotonic()


class Health:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.started = False
        self.progressed_at: Callable[[], float] = time.monotonic
        """When work that is waiting last moved on."""
        # By thread, since a process may run several loops.
        self._outages: dict[int, str] = {}
        self._busy_since: dict[int, float] = {}

    def stop_on_signals(self) -> None:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: self.stopping.set())

    def why_dead(self) -> str | None:
        since = min([self.progressed_at(), *self._busy_since.copy().values()])
        since = max([since, *_excused_until.copy().values()])
        stuck = time.monotonic() - since > STUCK_SECONDS
        return f"work has stood still for over {STUCK_SECONDS} s" if stuck else None

    def outage(self) -> str | None:
        return next((f"waiting for {what}" for what in self._outages.copy().values()), None)

    def why_unready(self) -> str | None:
        return self.why_dead() or self.outage() or (None if self.started else "starting")

    def patiently(self, step: Callable[[], T]) -> T:
        """Repeat a step through an outage, which shows in `/readyz` meanwhile."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_exponential(0.2, max=3),
            stop=tenacity.stop_when_event_set(self.stopping),
            reraise=True,
        )
        return retrying(lambda: self._attempt(step))

    def _attempt(self, step: Callable[[], T]) -> T:
        thread = threading.get_ident()
        self._busy_since[thread] = time.monotonic()
        try:
            result = step()
        except UnavailableError as error:
            if self._outages.get(thread) != str(error) and not self.stopping.is_set():
                log.warning("Waiting for %s", error)
            self._outages[thread] = str(error)
            raise
        finally:
            del self._busy_since[thread]
        if self._outages.pop(thread, None):
            log.info("Working again.")
        return result
