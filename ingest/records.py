"""The plain records file: a row per dish."""

import hmac
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from embryostream.ingest import cells
from embryostream.ingest.table import Row, read_table, squeezed
from embryostream.schemas.identifiers import Identifier, canonical_dish_id, dish_day
from embryostream.schemas.records import CATEGORY_FIELDS, NUMERIC_FIELDS, Record

OLDEST_DONOR = 39
"""An `age` above this in a donor cycle is far more likely to be the recipient's."""

_TIMES = ("inseminated_at", "first_frame_at")
_PEOPLE = {"patient_id": "patient_key", "egg_provider_id": "egg_provider_key"}
_OPTIONAL = (*_TIMES, *_PEOPLE, *NUMERIC_FIELDS, *CATEGORY_FIELDS)
_OPTIONAL_TOO = ("interval", "patient_age", "egg_provider_age")
_ALIASES = {
    "slide id": "dish_id",
    "donor age": "egg_provider_age",
    "age (years)": "age",
    "bmi (kg/m2)": "bmi",
    "amh (ng/ml)": "amh",
}
_IDENTIFIER: TypeAdapter[str] = TypeAdapter(Identifier)


class Problem(NamedTuple):
    place: str
    cause: str
    drops_row: bool
    """Otherwise only the one value is left out."""


@dataclass
class Records:
    by_dish: dict[str, Record] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


class _BadCellError(Exception):
    def __init__(self, column: str, cause: str) -> None:
        self.column, self.cause = column, cause


def read_records(path: Path, zone: tzinfo | None, id_key: bytes) -> Records:
    rows = read_table(path, ("cycle_id", "dish_id"), _OPTIONAL + _OPTIONAL_TOO, _ALIASES)
    times = cells.TimeReader((row.cells.get(name, "") for row in rows for name in _TIMES), zone)
    records = Records()
    read: list[tuple[int, str, Record]] = []
    for row in rows:
        if "dish_id" not in row.cells:  # A total, a footnote, or a cycle that had no embryos.
            records.problems.append(Problem(f"line {row.line}", "names no dish; left out", False))
            continue
        try:
            dish_id = canonical_dish_id(_identifier(row, "dish_id"))
            read.append((row.line, dish_id, _record(row, dish_id, times, id_key, records.problems)))
        except _BadCellError as error:
            records.problems.append(Problem(f"line {row.line}, {error.column}", error.cause, True))
    contradicted = _contradictions(read, records.problems)
    records.by_dish = {dish: record for line, dish, record in read if line not in contradicted}
    return records


def _identifier(row: Row, column: str) -> str:
    if row.overflows:
        raise _BadCellError("row", "has more cells than the header: quote values with a comma")
    try:
        return _IDENTIFIER.validate_python(row.cells[column])
    except (KeyError, ValidationError):
        raise _BadCellError(column, "is blank, over 80 bytes or not plain text") from None


def _record(
    row: Row, dish_id: str, times: cells.TimeReader, id_key: bytes, problems: list[Problem]
) -> Record:
    values: dict[str, object] = {"cycle_id": _identifier(row, "cycle_id")}
    for column, name in _PEOPLE.items():
        if column in row.cells:
            person = row.cells[column].casefold().encode()
            values[name] = hmac.new(id_key, person, "sha256").hexdigest()[:32]

    # Every hour of the dish hangs on these, so a bad one takes the row with it.
    for column in (*_TIMES, "interval"):
        try:
            if column == "interval" and column in row.cells:
                values["interval_minutes"] = _checked(
                    "interval_minutes", cells.minutes(row.cells[column])
                )
            elif column in row.cells:
                values[column] = times.read(row.cells[column], dish_day(dish_id))
        except ValueError as error:
            raise _BadCellError(column, str(error)) from None

    def leave_out(column: str, cause: str) -> None:
        problems.append(Problem(f"line {row.line}, {column}", f"{cause}; left out", False))

    for name in (*CATEGORY_FIELDS, *NUMERIC_FIELDS):
        column = _age_column(row, values.get("egg_source")) if name == "age" else name
        if text := row.cells.get(column):
            try:
                value = cells.number(text) if name in NUMERIC_FIELDS else squeezed(text)
                values[name] = _checked(name, value)
            except ValueError as error:
                leave_out(column, str(error))
    record = Record.model_validate(values)
    if record.egg_source is None and record.age is None and "patient_age" in row.cells:
        leave_out("patient_age", "is the egg provider's age only where egg_source is own")
    # An egg source that could not be read may well be another word for a donor.
    maybe_donor = "egg_source" in row.cells and record.egg_source != "own"
    if maybe_donor and "egg_provider_age" not in row.cells and (record.age or 0) > OLDEST_DONOR:
        leave_out("age", "looks like the recipient's: give the donor's as egg_provider_age")
        return record.model_copy(update={"age": None})
    return record


def _age_column(row: Row, egg_source: object) -> str:
    columns = ["egg_provider_age", "age", *(["patient_age"] if egg_source == "own" else [])]
    return next((column for column in columns if column in row.cells), "age")


def _checked(name: str, value: object) -> object:
    try:
        Record.model_validate({name: value})
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Input ")) from None
    return value


def _contradictions(read: list[tuple[int, str, Record]], problems: list[Problem]) -> set[int]:
    """Give the lines that disagree with another. Neither side is believed."""
    claims: dict[tuple[str, str], dict[object, list[int]]] = {}
    for line, dish_id, record in read:
        cycle = str(record.cycle_id).casefold()
        for subject, claim in (
            (("give one dish different records", dish_id), record),
            (("spell one cycle_id in two ways", cycle), record.cycle_id),
            (("give one cycle two patients", cycle), record.patient_key),
        ):
            if claim is not None:
                claims.setdefault(subject, {}).setdefault(claim, []).append(line)
    contradicted: set[int] = set()
    for (cause, _), versions in claims.items():
        if len(versions) > 1:
            first, second, *_ = (lines[0] for lines in versions.values())
            problems.append(Problem(f"lines {first} and {second}", f"{cause}: mend one", True))
            contradicted.update(line for lines in versions.values() for line in lines)
    return contradicted
