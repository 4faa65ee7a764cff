"""What every long-running command has: metrics, health endpoints and a clean stop."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from embryostream.monitoring.endpoints import monitoring_app, serving
from embryostream.monitoring.health import Health
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import UnavailableError
from embryostream.schemas.settings import Settings

log = logging.getLogger(__name__)


@contextmanager
def monitored(settings: Settings, usual_port: int) -> Iterator[tuple[Metrics, Health]]:
    metrics, health = Metrics(), Health()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: health.stopping.set())
    app = monitoring_app(metrics, health)
    with serving(app, settings.host, settings.port, usual_port) as port:
        log.info("Metrics are at http://%s:%d/metrics", settings.host, port)
        try:
            yield metrics, health
        except UnavailableError:
            if not health.stopping.is_set():
                raise
