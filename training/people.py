"""Who a bundle was fitted on, kept as hashes so that it is never judged on them."""

import hmac
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, ValidationError

from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Frozen
from embryostream.schemas.settings import Settings
from embryostream.training.examples import R, Recording, by_patient, joined, names_of

PEOPLE = "people.json"
_NO_SECRET = b"embryostream: no id key was set"
_DIGEST_BYTES = 8
SAME_TABLE_SHARE, FEWEST_RECORDS = 0.7, 30
"""Of the records that one cohort has once, other people have at most 1/e exactly once too."""
_IDENTIFIERS = {"cycle_id", "patient_key", "egg_provider_key"}


class IdKey(NamedTuple):
    """Hashes people alike in every run. Its secret is never stored."""

    secret: bytes
    comparable: bool = True
    """False if patients came from an archive whose gateway hashed them with a key of its own."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.id_key.get_secret_value().encode() if settings.id_key else _NO_SECRET)


class People(Frozen):
    """Salted, so that no two bundles can be matched. Without the id key, a guess can be tested."""

    version: Literal[1] = 1
    salt: str
    key_check: str
    patients: Literal["none", "comparable", "archive's own"]
    hashes: list[str] = Field(repr=False)
    records: list[str] = Field([], repr=False)
    """Those that only one cycle has. By them a table is known again when its names have changed."""

    @classmethod
    def of(cls, fitted: Sequence[Recording], key: IdKey) -> Self:
        salt = secrets.token_hex(16)
        names = {name for embryo in fitted for name in names_of(embryo)}
        return cls(
            salt=salt,
            key_check=_digest(key, salt, ("key", "")),
            patients=_patients(fitted, key),
            hashes=sorted(_digest(key, salt, name) for name in names),
            records=sorted(_lone_records(fitted, key, salt)),
        )

    def write(self, folder: Path) -> None:
        (folder / PEOPLE).write_text(self.model_dump_json() + "\n")

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """Give None for a bundle that has no list, as the starter has not."""
        try:
            return cls.model_validate_json((folder / PEOPLE).read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            raise InputError(f"{folder / PEOPLE}: cannot be read. Copy it again.") from None

    def unseen(self, embryos: Sequence[R], key: IdKey) -> list[R]:
        """Keep those that share no dish, cycle, patient or egg provider with the fitted ones.

        Given the tables that `train` read, these are the patients that it held out.
        """
        if self.key_check != _digest(key, self.salt, ("key", "")):
            raise InputError(
                "The model's patients were hashed with another key, so they cannot be told from "
                "these. Set EMBRYOSTREAM_ID_KEY as it was for `train`, or unset it if it was not."
            )
        if {self.patients, _patients(embryos, key)} == {"comparable", "archive's own"}:
            raise InputError(
                "The archive hashes patients with a key of its own, so they cannot be told from "
                "those of a file. Give --records to both `train` and `evaluate`, or to neither."
            )
        fitted = set(self.hashes)

        def seen(group: list[R]) -> bool:
            names = {name for embryo in group for name in names_of(embryo)}
            return any(_digest(key, self.salt, name) in fitted for name in names)

        kept = set(joined(group for group in by_patient(embryos) if not seen(group)))
        others = [embryo for embryo in embryos if embryo in kept]
        lone = _lone_records(others, key, self.salt)
        fewer, again = min(len(lone), len(self.records)), len(lone.intersection(self.records))
        if fewer >= FEWEST_RECORDS and again > SAME_TABLE_SHARE * fewer:
            raise InputError(
                f"{again:,} of these records repeat those that the model was trained on, under "
                "other names. Rows with no identifier are known again only in an unchanged file. "
                "Give the file that `train` read, or only newer rows, or train again with "
                "patient_id in the records."
            )
        return others


def _lone_records(embryos: Sequence[Recording], key: IdKey, salt: str) -> set[str]:
    records = {embryo.cycle_id: embryo.record for embryo in embryos}.values()
    counts = Counter(record.model_dump_json(exclude=_IDENTIFIERS) for record in records)
    return {_digest(key, salt, ("record", text)) for text, count in counts.items() if count == 1}


def _patients(
    embryos: Sequence[Recording], key: IdKey
) -> Literal["none", "comparable", "archive's own"]:
    if not any(e.record.patient_key or e.record.egg_provider_key for e in embryos):
        return "none"
    return "comparable" if key.comparable else "archive's own"


def _digest(key: IdKey, salt: str, name: tuple[str, str]) -> str:
    message = "\0".join((salt, *name)).encode()
    return hmac.digest(key.secret, message, "sha256")[:_DIGEST_BYTES].hex()
