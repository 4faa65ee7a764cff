"""Objects under keys, and the folder that holds them in embedded mode."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from embryostream.schemas.errors import DamagedObjectError, UnavailableError

ARCHIVE_FOLDER = "archive"
"""Where, under `--data-dir`, embedded mode keeps its objects."""


class Store(Protocol):
    def put(self, key: str, data: bytes) -> None:
        """Return once the whole object is durable. A reader never sees part of one."""

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes: ...

    def names(self, folder: str) -> Iterator[str]:
        """Give what lies directly under a folder. Objects come in order of name."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, data: bytes) -> None:
        path = self._root / key
        with self._disk():
            _make_durable_folder(path.parent)
            handle, name = tempfile.mkstemp(prefix=".", dir=path.parent)
            try:
                with os.fdopen(handle, "wb") as partial:
                    partial.write(data)
                    partial.flush()
                    os.fsync(handle)
                Path(name).replace(path)
            finally:
                Path(name).unlink(missing_ok=True)
            _sync_folder(path.parent)

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._disk():
            try:
                with (self._root / key).open("rb") as file:
                    file.seek(offset)
                    return file.read(length)
            except FileNotFoundError:
                raise DamagedObjectError(key) from None

    def names(self, folder: str) -> Iterator[str]:
        with self._disk():
            try:
                found = os.listdir(self._root / folder)  # noqa: PTH208 - no Path per entry
            except FileNotFoundError:
                found = []
        return iter(sorted(name for name in found if not name.startswith(".")))

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"the archive in {self._root}: {error.strerror}") from error


def _make_durable_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_durable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    # Without this, a power cut can forget a rename that the gateway has already acknowledged.
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
