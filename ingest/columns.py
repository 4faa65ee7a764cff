"""Which cells of a table's rows hold which field."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from embryostream.ingest.cells import spelling
from embryostream.ingest.fields import IDENTIFIERS, OTHER_NAMES, squeezed
from embryostream.ingest.mapping import Column, LabMapping
from embryostream.schemas.morphology import EVENTS

_BLANKS = ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "na", "n/a", "#n/a", "n.a.", "nan")
_BLANK_WORDS = ("null", "none", "unknown")
UNMATCHED = "(unmatched)\0"
"""Stands for a cell that its pattern does not fit. No field accepts it."""


class Place(NamedTuple):
    indices: tuple[int, ...]
    unit: str | None = None
    unit_at: int | None = None
    """A column that gives each row's unit."""


class HeaderReader:
    """Finds fields in a line of names. The mapping outranks the usual names."""

    def __init__(self, fields: Collection[str], mapping: LabMapping) -> None:
        self._named = {name: mapping.named[name] for name in fields if name in mapping.named}
        taken = {
            squeezed(header)
            for name, column in mapping.named.items()
            if name not in IDENTIFIERS
            for header in column.column
        }
        taken |= set(map(squeezed, mapping.ignore))
        self._usual: dict[str, tuple[str, str | None]] = {}
        for name in fields:
            measure = mapping.measures.get(name)
            units = list(measure.units) if measure else []
            units += ["h", "hours", "hpi"] if name in EVENTS else []
            units += ["min", "minutes"] if name == "interval" else []
            for other in (name, *OTHER_NAMES.get(name, ())):
                for unit in (*units, None):
                    if (header := squeezed(other + (unit or ""))) not in taken:
                        self._usual[header] = name, unit
        self._measures = mapping.measures

    def places(self, cells: Sequence[str]) -> dict[str, list[Place]]:
        """Give every place that each field could have. More than one is an ambiguity."""
        headers = [squeezed(cell) for cell in cells]
        found: dict[str, list[Place]] = {}
        for index, header in enumerate(headers):
            if header in self._usual:
                name, unit = self._usual[header]
                found.setdefault(name, []).append(Place((index,), unit))
        for name, column in self._named.items():
            wanted = [squeezed(header) for header in column.column]
            if column.constant is not None:
                found[name] = [Place(())]
            elif wanted and set(wanted) <= set(headers):
                place = Place(tuple(map(headers.index, wanted)), self._unit_in(wanted[0], name))
                found[name] = [place] * max(map(headers.count, wanted))
            elif wanted and name not in IDENTIFIERS:
                # The mapping's unit and spellings may not hold for a column of another name.
                found.pop(name, None)
        for name in found.keys() & self._measures.keys():
            if self._measures[name].units:
                found[name] = [_with_unit_column(place, name, headers) for place in found[name]]
        return found

    def _unit_in(self, header: str, name: str) -> str | None:
        units = self._measures[name].units if name in self._measures else ()
        return next((unit for unit in units if "/" in unit and squeezed(unit) in header), None)


def _with_unit_column(place: Place, name: str, headers: list[str]) -> Place:
    """Find `AMH unit` anywhere, or a bare `Unit` just after the values."""
    for at in place.indices if len(place.indices) == 1 else ():
        for index, header in enumerate(headers):
            stem = re.fullmatch("(.*)units?", header)
            if stem and (
                stem[1] in (headers[at], squeezed(name)) or (stem[1], index) == ("", at + 1)
            ):
                return place._replace(unit_at=index)
    return place


def cleaner(
    name: str, unit: str | None, mapping: LabMapping, in_row: str = ""
) -> Callable[[str], str]:
    """Make the function that respells a field's cell, adds its unit, and gives "" for a blank."""
    column = mapping.named.get(name, Column())
    unit = in_row or column.unit or unit
    listed = map(spelling, getattr(column, "categories", ()))
    blanks = {*_BLANKS, *_BLANK_WORDS} - set(listed)
    if name == "births":  # It may mean 0, and as a blank it would leave only the successes.
        blanks.discard("none")
    blanks |= set(map(spelling, (*column.missing, *mapping.missing)))
    values = {spelling(theirs): ours for theirs, ours in column.values.items()}
    if name in IDENTIFIERS:  # A patient may well be number 999.
        blanks -= set(map(spelling, mapping.missing)) - {*_BLANKS, *_BLANK_WORDS}

    @lru_cache(maxsize=4096, typed=True)
    def clean(cell: str) -> str:
        text = cell if cell == cell.strip() else cell.strip()  # Stripping would lose its type.
        if (spelled := spelling(text)) in values:
            text = values[spelled]
        elif spelled in blanks:
            return ""
        elif column.pattern:
            found = column.pattern.search(text)
            text = found[1] if found and found[1] else UNMATCHED
        # A unit such as kg/m2 ends in a digit too.
        bare = unit and text[-1:].isdigit() and "/" not in text and ":" not in text
        return type(text)(f"{text} {unit}") if bare else text

    return clean
