"""Tells each connected browser what has changed. A slow one gets fewer, newer events."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from embryostream.dashboard.index import Changed


class Listener:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ready = asyncio.Event()
        self._changed: set[Changed] = set()

    async def next(self, seconds: float) -> set[Changed]:
        """Wait for changes; after `seconds` with none, give an empty set."""
        try:
            await asyncio.wait_for(self._ready.wait(), seconds)
        except TimeoutError:
            return set()
        self._ready.clear()
        changed, self._changed = self._changed, set()
        return changed

    def tell(self, changed: set[Changed]) -> None:
        self._loop.call_soon_threadsafe(self._add, changed)

    def _add(self, changed: set[Changed]) -> None:
        self._changed |= changed
        self._ready.set()


class Hub:
    def __init__(self) -> None:
        self._listeners: set[Listener] = set()
        self._lock = threading.Lock()

    def tell(self, changed: set[Changed]) -> None:
        if changed:
            with self._lock:
                for listener in self._listeners:
                    listener.tell(changed)

    @contextmanager
    def listening(self) -> Iterator[Listener]:
        listener = Listener()
        with self._lock:
            self._listeners.add(listener)
        try:
            yield listener
        finally:
            with self._lock:
                self._listeners.remove(listener)
