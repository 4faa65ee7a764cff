"""Read a CSV file as a spreadsheet saved it, keeping only the columns asked for."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from embryostream.schemas.errors import InputError

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 64 * 2**20
MAX_ROWS = 500_000
MAX_LINES_ABOVE_HEADER = 50
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?"}


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """Only the cells that hold something."""
    overflows: bool
    """It has more cells than the header, so its values may stand in the wrong columns."""


def squeezed(text: str) -> str:
    """Make `Cycle ID`, `cycle-id` and `CYCLE_ID` one name."""
    return re.sub(r"[\W_]", "", text.lower())


def read_table(
    path: Path, required: Collection[str], optional: Collection[str], aliases: Mapping[str, str]
) -> list[Row]:
    text = _read_text(path)
    names = {squeezed(name): name for name in (*required, *optional)}
    names |= {squeezed(alias): name for alias, name in aliases.items()}
    for delimiter in ",;\t|":
        lines = _lines(text, delimiter)
        try:
            header = next(
                cells
                for _, cells in islice(lines, MAX_LINES_ABOVE_HEADER)
                if {names.get(squeezed(cell)) for cell in cells} >= set(required)
            )
        except (StopIteration, csv.Error):
            continue
        return _rows(path, header, [names.get(squeezed(cell)) for cell in header], lines)
    raise InputError(
        f"{path}: found no header with the columns {' and '.join(required)}. "
        "Save it as CSV with those names above the rows."
    )


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"{path}: over {MAX_TABLE_BYTES // 2**20} MB. Leave out old cycles.")
    text = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=1
    ).best()
    if text is None:
        raise InputError(f"{path}: not a text file. Save it as CSV (UTF-8).")
    return unicodedata.normalize("NFKC", str(text))  # Full-width digits are digits.


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a quotation mark left open would otherwise swallow the rows below it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def _rows(
    path: Path, header: list[str], columns: list[str | None], lines: Iterator[tuple[int, list[str]]]
) -> list[Row]:
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise InputError(f"{path}: two columns mean {name}. Remove one.")
    unread = [cell for cell, name in zip(header, columns, strict=True) if cell and not name]
    if unread:
        log.info("%s: columns not read: %s", path.name, ", ".join(unread))
    width = max(index for index, cell in enumerate(header) if cell) + 1

    rows: list[Row] = []
    try:
        for line, cells in lines:
            named = zip(columns, cells, strict=False)
            values = {name: cell for name, cell in named if name and cell.lower() not in _BLANKS}
            if values and cells != header:
                rows.append(Row(line, values, any(cells[width:])))
            if len(rows) > MAX_ROWS:
                raise InputError(f"{path}: over {MAX_ROWS:,} rows. Leave out old cycles.")
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV ({error}). Check its quotation marks.") from None
    return rows
