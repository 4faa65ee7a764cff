"""The loop of the processes that watch a folder."""

from collections.abc import Callable

from embryostream.monitoring.health import Health

IDLE_SECONDS = 0.1


def poll_until_stopped(health: Health, *steps: Callable[[], int | bool]) -> None:
    """Repeat the steps, each only while those before it find nothing to do."""
    health.started = True
    while not health.stopping.is_set():
        if not any(health.patiently(step) for step in steps):
            health.stopping.wait(IDLE_SECONDS)
