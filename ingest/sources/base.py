"""The reader interface. A new kind of file is a Reader, and a new kind of server is a Source."""

import importlib
import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import DishNote, Finding
from embryostream.ingest.sources.handles import Handles
from embryostream.schemas.errors import InputError
from embryostream.schemas.locations import Location
from embryostream.schemas.settings import Settings
from embryostream.storage.outbox import Clock

T = TypeVar("T")

Finished = Mapping[str, tuple[str, tuple[DishNote, ...]]]
"""Files of many frames that are sent in full: by a hash of the path, a stamp and their dishes."""


class Stills(NamedTuple):
    """The user's word that each image is one embryo, at this hour of culture."""

    hours: float
    folder: str
    """That all the images lie under. Each is named by its path from there."""

    @classmethod
    def under(cls, locations: Iterable[Location], hours: float) -> Self:
        paths = [Path(os.path.abspath(location)) for location in locations]  # noqa: PTH100
        folders = [path if path.is_dir() else path.parent for path in paths]
        return cls(hours, os.path.commonpath(folders))


@dataclass
class Context:
    settings: Settings
    id_key: bytes
    """For hashing patients' identifiers."""
    clock: Clock
    finished: Finished = field(default_factory=dict)
    handles: Handles = field(default_factory=Handles)
    stills: Stills | None = None


class Reader(ABC):
    """Reads one kind of file, in a folder or in a ZIP."""

    suffixes: ClassVar[tuple[str, ...]]
    holds_many: ClassVar[bool] = False
    """Such a file is listed again only when its stamp changes."""
    grows: ClassVar[bool] = False
    """Such a file can be read while it is being written."""
    priority: ClassVar[int] = 0
    """Readers of one suffix are asked from the highest down."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def read(self, file: File) -> Iterable[Finding] | None:
        """List what the file holds, or give None if its name is not one of this reader's."""

    def stamp(self, file: File) -> str:
        """Sum up everything that `read` depends on."""
        return file.stamp()


class Source(ABC):
    """A folder or a server. Export asks for `everything`; the gateway polls the rest."""

    def __init__(self, location: Location, context: Context) -> None:
        self.location, self.context = location, context

    @classmethod
    @abstractmethod
    def claims(cls, location: Location) -> bool: ...

    @abstractmethod
    def everything(self) -> Iterator[Finding]: ...

    @abstractmethod
    def news(self) -> list[Finding]:
        """Give, within moments, what has just appeared. Giving something twice does no harm."""

    @abstractmethod
    def backlog(self) -> list[Finding]:
        """Give a little of whatever else may not have been sent."""

    @property
    def busy(self) -> bool:
        """There is more to find at once, so the gateway should not pause."""
        return False

    def all_sent(self) -> Finished:
        """Hear that all that was given is confirmed, and say which files that finishes."""
        return {}


def kinds_of(base: type[T]) -> list[type[T]]:
    package = importlib.import_module("embryostream.ingest.readers")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _concrete_subclasses(base)


def open_source(location: Location, context: Context) -> Source:
    for kind in kinds_of(Source):  # type: ignore[type-abstract]
        if kind.claims(location):
            return kind(location, context)
    raise InputError("A server's address must begin with https://, so that no password is exposed.")


def _concrete_subclasses(base: type[T]) -> list[type[T]]:
    below = [kind for child in base.__subclasses__() for kind in _concrete_subclasses(child)]
    return below if getattr(base, "__abstractmethods__", None) else [base, *below]
