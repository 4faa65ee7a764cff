"""`/metrics`, `/healthz` and `/readyz`, served from a thread of their own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from embryostream.monitoring.health import Health
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.errors import InputError


def monitoring_app(metrics: Metrics, health: Health) -> FastAPI:
    app = FastAPI(openapi_url=None)

    def verdict(fault: str | None) -> Response:
        return PlainTextResponse(fault or "ok", 503 if fault else 200)

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz")
    def alive() -> Response:
        return verdict(health.why_dead())

    @app.get("/readyz")
    def ready() -> Response:
        return verdict(health.why_unready())

    return app


@contextmanager
def serving(app: FastAPI, host: str, port: int | None, usual_port: int) -> Iterator[int]:
    """Serve for as long as the block runs, and give the port.

    With no port asked for, a second worker on one machine takes a free one.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in (usual_port, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, candidate), family=family)
            break
        except OSError as error:
            cause = error.strerror
    else:
        raise InputError(f"Cannot listen on {host} ({cause}). Give another --port.")
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()
