"""Bundles kept in the archive, and the history of which one was chosen to serve."""

import re
import shutil
import tempfile
from pathlib import Path

from embryostream.schemas.errors import DamagedObjectError, InputError
from embryostream.storage.frame_table import digest_of
from embryostream.storage.store import Store

_COMPLETE = "complete"
_FILE = re.compile(r"(?P<digest>[0-9a-f]{32})-(?P<name>\w[\w.]*)")


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def fingerprints(self) -> list[str]:
        return [name for name in self._store.names("bundles") if self.has(name)]

    def has(self, fingerprint: str) -> bool:
        return fingerprint.isalnum() and _COMPLETE in self._store.names(f"bundles/{fingerprint}")

    def put(self, fingerprint: str, files: list[Path]) -> None:
        """Storing a bundle again mends a damaged copy."""
        for file in files:
            data = file.read_bytes()
            self._store.put(f"bundles/{fingerprint}/{digest_of(data)}-{file.name}", data)
        self._store.put(f"bundles/{fingerprint}/{_COMPLETE}", b"")

    def fetch(self, fingerprint: str, cache: Path) -> Path:
        """Give a folder that holds the bundle, each file checked against its hash."""
        folder = cache / "bundles" / fingerprint
        try:
            self._copy(f"bundles/{fingerprint}", folder)
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}. Give another `cache_dir`.") from None
        return folder

    def _copy(self, stored: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for found in filter(None, map(_FILE.fullmatch, self._store.names(stored))):
            file = folder / found["name"]
            if file.exists() and digest_of(file.read_bytes()) == found["digest"]:
                continue
            data = self._store.get(f"{stored}/{found[0]}")
            if digest_of(data) != found["digest"]:
                raise DamagedObjectError(f"{stored}/{found[0]}")
            # Other workers may share the folder, and must never see half a file.
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
                partial.write(data)
            shutil.move(partial.name, file)

    def chosen(self) -> list[str]:
        """Give the choices that stand, the serving one last. A rollback takes one back."""
        standing: list[str] = []
        for name in self._store.names("serving"):
            fingerprint = name.partition("-")[2]
            standing = standing[:-1] if fingerprint == "back" else [*standing, fingerprint]
        return standing

    def choose(self, fingerprint: str) -> None:
        # Counted, not timed, so that a wrong clock cannot put a choice in the past.
        position = sum(1 for _ in self._store.names("serving"))
        self._store.put(f"serving/{position:08}-{fingerprint}", b"")

    def roll_back(self) -> None:
        self.choose("back")
