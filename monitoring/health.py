"""Whether a process is alive and ready, and patience with servers that are not."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from embryostream.schemas.errors import UnavailableError

T = TypeVar("T")
log = logging.getLogger(__name__)

STUCK_SECONDS = 300


class Health:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.started = False
        self._outage: str | None = None
        self._busy_since: float | None = None

    def why_dead(self) -> str | None:
        since = self._busy_since
        if since is not None and time.monotonic() - since > STUCK_SECONDS:
            return f"one step has taken over {STUCK_SECONDS} s"
        return None

    def why_unready(self) -> str | None:
        return self.why_dead() or self._outage or (None if self.started else "starting")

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
        self._busy_since = time.monotonic()
        try:
            result = step()
        except UnavailableError as error:
            if self._outage != str(error):
                log.warning("Waiting for %s", error)
            self._outage = str(error)
            raise
        finally:
            self._busy_since = None
        if self._outage:
            log.info("Working again.")
        self._outage = None
        return result
