"""The morphology network's weights: a folder with a manifest, like a bundle's."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Frozen

SHIPPED = Path(__file__).with_name("shipped")
_MANIFEST, _WEIGHTS = "morphology.json", "morphology.safetensors"


class _Manifest(Frozen):
    version: Literal[1, 2]
    """2 holds a finder as well."""
    weights_sha256: str
    trained_on: dict[str, int | float | str]


@dataclass(frozen=True)
class MorphologyWeights:
    folder: Path
    sha256: str
    trained_on: dict[str, int | float | str]
    has_finder: bool

    @property
    def file(self) -> Path:
        return self.folder / _WEIGHTS

    @property
    def files(self) -> tuple[Path, Path]:
        return self.folder / _MANIFEST, self.file

    @staticmethod
    def are_in(folder: Path) -> bool:
        return (folder / _MANIFEST).exists()

    @classmethod
    def open(cls, folder: Path | None = None) -> Self:
        """Open a folder's weights, or the shipped ones."""
        folder = folder or SHIPPED
        try:
            manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
            digest = hashlib.sha256((folder / _WEIGHTS).read_bytes()).hexdigest()
        except OSError as error:
            raise InputError(
                f"{error.filename}: {error.strerror}. "
                "Give --morphology a folder that `embryostream tune` wrote."
            ) from None
        except ValidationError:
            raise InputError(
                f"{folder / _MANIFEST}: this release cannot read it. "
                "Copy it again, or upgrade embryostream if a newer release wrote it."
            ) from None
        if digest != manifest.weights_sha256:
            raise InputError(f"{folder / _WEIGHTS}: does not match its manifest. Copy it again.")
        return cls(folder, digest, manifest.trained_on, manifest.version > 1)

    @classmethod
    def write(cls, folder: Path, weights: bytes, trained_on: dict[str, int | float | str]) -> Self:
        digest = hashlib.sha256(weights).hexdigest()
        manifest = _Manifest(version=2, weights_sha256=digest, trained_on=trained_on)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _WEIGHTS).write_bytes(weights)
        (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
        return cls(folder, digest, trained_on, has_finder=True)

    def copy_to(self, folder: Path) -> None:
        for file in reversed(self.files):
            shutil.copyfile(file, folder / file.name)
