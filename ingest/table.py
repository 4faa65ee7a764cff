"""Read a CSV file or a workbook as a clinic saved it, keeping only the columns asked for."""

import csv
import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from embryostream.ingest.cells import spelling
from embryostream.ingest.columns import HeaderReader, Place, cleaner
from embryostream.ingest.fields import squeezed
from embryostream.ingest.mapping import LabMapping
from embryostream.ingest.problems import Problem
from embryostream.ingest.sheets import Lines, Sheet, read_bytes, sheets_of
from embryostream.schemas.errors import InputError

MAX_ROWS = 250_000
MAX_LINES_ABOVE_HEADER = 50
_SUMS = frozenset(("total", "total:", "totals", "grand total", "sum", "mean", "average"))
OVERFLOW = "has more cells than the header: quote values with a comma"


class NoHeaderError(InputError):
    """The file is not this kind of table, though it may be another."""


class Layout(NamedTuple):
    fields: Collection[str]
    needs: Sequence[Sequence[str]]
    """A header has all the fields of one of these. The earliest that fits is taken."""
    beside: Collection[str] = ()
    """Fields that help to tell the header from a title, and are not read."""


class Row(NamedTuple):
    place: str
    cells: dict[str, str]
    """Only the cells that hold something."""
    headers: Mapping[str, str]
    """Each field's column, as the file names it."""
    overflows: bool = False
    """It has more cells than the header, so its values may stand in the wrong columns."""
    elsewhere: Mapping[str, str] = {}
    """The places of values that came from messages."""

    def problem(self, field: str, cause: str, drops_row: bool = False) -> Problem:
        column = self.headers.get(field, field)
        place = self.elsewhere.get(field, self.place)
        return Problem(f"{place}, {column}", cause, drops_row, column)


class _Header(NamedTuple):
    fit: int
    sheet: Sheet
    line: int
    cells: list[str]
    places: dict[str, list[Place]]


class Table:
    def __init__(self, path: Path, layout: Layout, mapping: LabMapping) -> None:
        data = read_bytes(path)
        self.path, self._mapping = path, mapping
        self._digest = hashlib.sha256(data).hexdigest()[:8]
        self._header = header = _find_header(path, sheets_of(path, data), layout, mapping)
        self.is_workbook = header.sheet.name is not None
        self._word = "row" if self.is_workbook else "line"
        names = [" ".join(cell.split()) for cell in header.cells]
        self.columns = {
            field: " + ".join(names[index] for index in places[0].indices) or "the mapping"
            for field, places in header.places.items()
        }
        firsts = [places[0] for places in header.places.values()]
        used = {at for place in firsts for at in (*place.indices, place.unit_at) if at is not None}
        self.read = [names[index] for index in used]
        self.unread = [name for index, name in enumerate(names) if name and index not in used]
        headers = [squeezed(cell) for cell in header.cells]
        self._only = [
            (headers.index(squeezed(name)), set(map(spelling, values)))
            for name, values in mapping.only.items()
            if squeezed(name) in headers
        ]
        # One mapping serves all of a lab's tables, and each is told apart by other columns.
        expected = set(layout.fields) - {*self.columns, "dish_id", "embryo_id", "well", "births"}
        absent = [name for name in mapping.named if name in expected]
        absent += [f"[only] {name}" for name in mapping.only if squeezed(name) not in headers]
        self.problems = [
            Problem(f"{self._word} {header.line}", f"has no column for the mapping's {name}", False)
            for name in absent
        ]
        self._lines: Callable[[], Lines] = self._below_header
        if self.is_workbook:  # Too slow to be parsed twice.
            self._lines = list(self._below_header()).__iter__
        self._width = self._survey()

    def row_id(self, row: Row) -> str:
        """Name a row that has no identifier, so that it matches no row of any other file."""
        return f"{row.place.replace(' ', '')}@{self._digest}"

    def rows(self, only: Collection[str] | None = None) -> Iterator[Row]:
        single, joined, with_unit, constants = [], [], [], {}
        for field, ((indices, unit, unit_at), *_) in self._header.places.items():
            if only is None or field in only:
                clean = cleaner(field, unit, self._mapping)
                if unit_at is not None:
                    by_unit = lru_cache(16)(partial(cleaner, field, unit, self._mapping))
                    with_unit.append((field, indices[0], unit_at, by_unit))
                elif len(indices) == 1:
                    single.append((field, indices[0], clean))
                elif indices:
                    joined.append((field, indices, clean))
                elif text := clean(self._mapping.named[field].constant or ""):
                    constants[field] = text
        named = max(index for index, cell in enumerate(self._header.cells) if cell.strip()) + 1
        for line, cells in self._lines() if single or joined or with_unit else ():
            if len(cells) < named:
                cells = cells + [""] * (named - len(cells))
            if self._only and any(spelling(cells[at]) not in kept for at, kept in self._only):
                continue
            values = {field: text for field, at, clean in single if (text := clean(cells[at]))}
            for field, indices, clean in joined:
                if text := clean(" ".join(cells[at].strip() for at in indices)):
                    values[field] = text
            for field, at, unit_at, by_unit in with_unit:
                if text := by_unit(cells[unit_at].strip())(cells[at]):
                    values[field] = text
            if values:
                beyond = len(cells) > self._width or any(map(str.strip, cells[named:]))
                overflows = beyond and not self.is_workbook
                yield Row(f"{self._word} {line}", values | constants, self.columns, overflows)

    def _below_header(self) -> Lines:
        header = self._header
        for line, cells in header.sheet.lines():
            first = next(filter(None, cells), None)
            if (
                line > header.line
                and first
                and cells != header.cells
                and not (first.lower() in _SUMS and self._sums_up(first, cells))
            ):
                yield line, cells

    def _sums_up(self, first: str, cells: list[str]) -> bool:
        """Sum and Mean are surnames too, and then the row names a dish or an embryo."""
        places = (self._header.places.get(name, ()) for name in ("dish_id", "embryo_id"))
        ids = [cells[at] for its in places for p in its for at in p.indices if at < len(cells)]
        named = any(text != first and any(map(str.isalpha, text)) for text in ids)
        return not (named and first.lower() in ("sum", "mean"))

    def _survey(self) -> int:
        """Refuse what is too long or malformed before any work, and give a row's usual width."""
        try:
            widths = Counter(len(cells) for _, cells in islice(self._lines(), MAX_ROWS + 1))
        except csv.Error as error:
            cause = f"not valid CSV ({error}). Check its quotation marks"
            raise InputError(f"{self.path}: {cause}.") from None
        if widths.total() > MAX_ROWS:
            raise InputError(f"{self.path}: over {MAX_ROWS:,} rows. Leave out old cycles.")
        # A separator at the end of every row is a habit. At the end of some, it is a shifted cell.
        return max(len(self._header.cells), min(widths, default=0))


def _find_header(path: Path, sheets: list[Sheet], layout: Layout, mapping: LabMapping) -> _Header:
    reader = HeaderReader((*layout.beside, *layout.fields), mapping)
    chosen = set(map(squeezed, mapping.sheets))
    found = [
        header
        for sheet in sheets
        if sheet.name is None or not chosen or squeezed(sheet.name) in chosen
        if (header := _header_of(sheet, reader, layout))
    ]
    if not found:
        where = " in the mapping's sheets" if chosen else ""
        raise NoHeaderError(
            f"{path}: found no header with the columns {' and '.join(layout.needs[0])}{where}. "
            "Put those names above the rows, or give yours in a --mapping file."
        )
    header = min(found, key=lambda header: header.fit)
    rivals = [str(sheets.index(rival.sheet) + 1) for rival in found if rival.fit == header.fit]
    if header.sheet.name is not None and len(rivals) > 1:
        raise InputError(
            f"{path}: sheets {' and '.join(rivals)} could each be the table. "
            'Name one in a --mapping file: sheets = ["..."].'
        )
    for field, places in header.places.items():
        if len(places) > 1:
            raise InputError(
                f"{path}: two columns mean {field}. Remove one, or name one in a --mapping file."
            )
    return header


def _header_of(sheet: Sheet, reader: HeaderReader, layout: Layout) -> _Header | None:
    found: list[_Header] = []
    try:
        for line, cells in islice(sheet.lines(), MAX_LINES_ABOVE_HEADER):
            places = reader.places(cells)
            # One known word alone is more likely a title than a header.
            if sum(bool(place.indices) for options in places.values() for place in options) > 1:
                places = {name: at for name, at in places.items() if name in layout.fields}
                fits = [fit for fit, need in enumerate(layout.needs) if places.keys() >= set(need)]
                found += [_Header(fit, sheet, line, cells, places) for fit in fits]
    except csv.Error:
        pass  # Either the wrong separator, or a fault that reading the rows will report.
    return min(found, key=lambda header: header.fit, default=None)
