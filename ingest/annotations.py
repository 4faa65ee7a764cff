"""A lab's annotation sheet, with a row per embryo, and Nantes-style files of stage labels."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

from embryostream.ingest import cells
from embryostream.ingest.fields import Measure, squeezed
from embryostream.ingest.mapping import LabMapping, read_mapping
from embryostream.ingest.problems import Problem
from embryostream.ingest.sheets import Sheet, read_bytes, sheets_of
from embryostream.ingest.table import OVERFLOW, Layout, NoHeaderError, Row, Table
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import (
    MAX_RUN,
    MAX_WELL,
    canonical_dish_id,
    canonical_embryo_id,
    dish_day,
    embryo_name,
)
from embryostream.schemas.morphology import EVENTS

LATEST_EVENT_HOURS = 200
_IDENTITY = ("dish_id", "well", "embryo_id")
_ANY_NUMBER = Measure(-1e9, 1e9)
_MOST_PHASE_LINES = 1000
_PHASES = {squeezed(name): name for name in ("tPB2", *EVENTS, "tHB")}


@dataclass
class Annotations:
    by_embryo: dict[str, dict[str, float]] = field(default_factory=dict)
    places: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The dish and well of each embryo whose row or name gives them."""
    rows: dict[str, str] = field(default_factory=dict)
    """Where each embryo stands in the sheet."""
    problems: list[Problem] = field(default_factory=list)


class Phase(NamedTuple):
    phase: str
    first_run: int
    last_run: int
    """Inclusive."""


def read_annotations(
    path: Path, mapping: Path | None = None, features: Sequence[str] = ()
) -> Annotations:
    lab = read_mapping(mapping)
    return annotations_in(annotation_table(path, lab, features), lab)


def annotation_table(path: Path, lab: LabMapping, features: Sequence[str] = ()) -> Table:
    layout = Layout((*_IDENTITY, *features, *EVENTS), [("dish_id", "well"), ("embryo_id",)])
    table = Table(path, layout, lab)
    if table.columns.keys() <= set(_IDENTITY):
        raise NoHeaderError(
            f"{path}: has no column of timings, such as tPNf or t2. "
            "Rename them, or give yours in a --mapping file."
        )
    return table


def annotations_in(table: Table, lab: LabMapping) -> Annotations:
    read = Annotations(problems=list(table.problems))
    contradicted = set()
    for row in table.rows():
        try:
            embryo_id, place = _identify(row)
        except ValueError as error:
            read.problems.append(Problem(row.place, str(error), True))
            continue
        values = _values(row, lab, read.problems)
        first = read.rows.setdefault(embryo_id, row.place)
        if read.by_embryo.setdefault(embryo_id, values) != values or (
            place and read.places.setdefault(embryo_id, place) != place
        ):
            contradicted.add(embryo_id)
            cause = "give one embryo different annotations: mend one"
            read.problems.append(Problem(f"{first} and {row.place}", cause, True))
    for embryo_id in contradicted:
        del read.by_embryo[embryo_id]
        read.places.pop(embryo_id, None)
    return read


def _identify(row: Row) -> tuple[str, tuple[str, int] | None]:
    if row.overflows:
        raise ValueError(OVERFLOW)
    named = canonical_embryo_id(row.cells.get("embryo_id", ""))
    named_dish, _, named_well = named.rpartition("-")
    if not row.headers.keys() >= {"dish_id", "well"}:
        try:
            cells.identifier(row.cells.get("embryo_id", ""))
        except ValueError as error:
            raise ValueError(f"its embryo {error}") from None
        has_place = named_dish and named_well.isdecimal()
        return named, (named_dish, int(named_well)) if has_place else None
    dish_id, well = dish_and_well(row)
    here = embryo_name(dish_id, well)
    if named_dish == dish_id and named_well.isdecimal() and named != here:
        raise ValueError("names one well in its embryo's id and another in its own column")
    # A moved embryo keeps the name of its first dish. Any other id is the lab's own label.
    return named if dish_day(named_dish) and named_dish != dish_id else here, (dish_id, well)


def dish_and_well(row: Row) -> tuple[str, int]:
    try:
        dish_id = canonical_dish_id(cells.identifier(row.cells["dish_id"]))
        return dish_id, cells.whole(re.sub(r"(?i)^well ?", "", row.cells["well"]), 0, MAX_WELL)
    except (KeyError, ValueError):
        raise ValueError(f"needs a dish as plain text, and a well from 0 to {MAX_WELL}") from None


def _values(row: Row, lab: LabMapping, problems: list[Problem]) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, text in row.cells.items():
        try:
            if name in EVENTS:
                values[name] = _event_hours(text)
            elif name not in _IDENTITY:
                # No feature reaches a thousand with a mark in it, unless the mapping says so.
                mark = lab.decimal_mark or ("," if "," in text else ".")
                values[name] = cells.measured(text, _ANY_NUMBER, mark)
        except ValueError as error:
            problems.append(row.problem(name, f"{error}; left out"))
    # Either of two events out of order may be the wrong one, so neither is believed.
    timed = [name for name in EVENTS if name in values]
    in_order = timed == sorted(timed, key=values.__getitem__)
    pairs = () if in_order else combinations(timed, 2)
    disordered = {name for pair in pairs if values[pair[0]] > values[pair[1]] for name in pair}
    for name in filter(disordered.__contains__, EVENTS):
        problems.append(row.problem(name, "contradicts the order of events; left out"))
        del values[name]
    return values


def _event_hours(text: str) -> float:
    hours = cells.hours(text)
    if not 0 < hours <= LATEST_EVENT_HOURS:
        raise ValueError(f"is not within {LATEST_EVENT_HOURS} hours after insemination")
    return hours


def read_phases(path: Path) -> list[Phase]:
    """Give the phases as written. In some published files, neighbours overlap by a few runs."""
    for sheet in sheets_of(path, read_bytes(path)):
        if phases := _phases(path, sheet):
            return phases
    raise NoHeaderError(f"{path}: has no lines of phase,first_run,last_run, such as t2,98,171.")


def _phases(path: Path, sheet: Sheet) -> list[Phase]:
    try:
        lines = list(islice(sheet.lines(), _MOST_PHASE_LINES + 1))
    except csv.Error:
        return []
    rows = [
        (line, filled) for line, row in lines if (filled := [*filter(None, map(str.strip, row))])
    ]
    known = [len(row) > 1 and squeezed(row[0]) in _PHASES for _, row in rows]
    if len(lines) > _MOST_PHASE_LINES or not any(known):
        return []
    first = known.index(True)
    # Above the first phase, a line with no run in it is a title or a header.
    above = [(line, row) for line, row in rows[:first] if any(map(str.isdecimal, row[1:]))]
    return [_phase(f"{path}, line {line}", row) for line, row in above + rows[first:]]


def _phase(place: str, row: list[str]) -> Phase:
    try:
        name, first, last = row
        first_run = cells.whole(first, 0, MAX_RUN)
        return Phase(_PHASES[squeezed(name)], first_run, cells.whole(last, first_run, MAX_RUN))
    except (KeyError, ValueError):
        cause = "needs a known phase, its first run and a last run that is no earlier"
        raise InputError(f"{place}: {cause}. Mend that row.") from None
