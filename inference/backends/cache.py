"""Keep what is slow to make, safely among processes that start together or get killed."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from embryostream.schemas.errors import InputError

_DIGEST_SIZE = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


class CacheEntry:
    def __init__(self, cache_dir: Path, name: str, key: Sequence[str | bytes]) -> None:
        fingerprint = hashlib.sha256()
        for part in key:
            fingerprint.update(
                hashlib.sha256(part.encode() if isinstance(part, str) else part).digest()
            )
        self._cache_dir, self._name = cache_dir, name
        self._path = cache_dir / "encoder" / f"{name}-{fingerprint.hexdigest()[:24]}"

    def read(self) -> bytes | None:
        """What is damaged counts as missing."""
        try:
            stored = self._path.read_bytes()
        except OSError:
            return None
        content = stored[_DIGEST_SIZE:]
        return content if hashlib.sha256(content).digest() == stored[:_DIGEST_SIZE] else None

    def get(self, build: Callable[[], bytes], unless: bytes | None = None) -> bytes:
        """Give the content, building it if it is missing or is `unless`, which proved useless."""
        # Tried before the lock, so that a filled cache may be read-only.
        if (content := self.read()) is not None and content != unless:
            return content
        with self._locked():
            if (content := self.read()) is None or content == unless:
                log.info("Preparing a network's %s, once, in %s", self._name, self._path.parent)
                self._write(content := build())
        return content

    def replace(self, content: bytes) -> None:
        with self._locked():
            self._write(content)

    def _write(self, content: bytes) -> None:
        partial = self._path.with_suffix(".partial")
        partial.write_bytes(hashlib.sha256(content).digest() + content)
        partial.replace(self._path)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                yield
        except OSError as error:
            raise InputError(
                f"Cannot write to the cache folder {self._cache_dir}: {error}. "
                "Choose a writable folder with free space."
            ) from error


def cached(
    cache_dir: Path, name: str, key: Sequence[str | bytes], build: Callable[[], bytes]
) -> bytes:
    """Return what `build` gave for this key, building it if it is missing or damaged."""
    return CacheEntry(cache_dir, name, key).get(build)
