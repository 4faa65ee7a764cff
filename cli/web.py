"""Put the dashboard on a process's port."""

import logging

from embryostream.cli.process import Process
from embryostream.dashboard.app import web_app
from embryostream.dashboard.guard import LOOPBACK
from embryostream.dashboard.service import Dashboard
from embryostream.monitoring.polling import Loop

log = logging.getLogger(__name__)


def open_dashboard(dashboard: Dashboard, process: Process) -> list[Loop]:
    """Give the loops that must run beside it."""
    process.web.mount("/", web_app(dashboard))
    log.info("The dashboard is at %s/", process.address)
    if not (dashboard.guest or dashboard.accounts.users()):
        log.warning("Nobody can log in yet. Run `embryostream user add NAME` with this --data-dir.")
    if dashboard.settings.host not in LOOPBACK:
        log.warning("Passwords and images cross the network unencrypted: put a TLS proxy in front.")
    return [Loop([dashboard.keep_watch], idle_seconds=5), Loop([dashboard.notify], idle_seconds=1)]
