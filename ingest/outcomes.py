"""Outcomes: a row per embryo, or a register with a row per transfer."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from embryostream.ingest import cells
from embryostream.ingest.annotations import dish_and_well
from embryostream.ingest.fields import OUTCOME_FIELDS, RECORD_FIELDS, WORDS
from embryostream.ingest.mapping import LabMapping, read_mapping
from embryostream.ingest.problems import Problem, summarised
from embryostream.ingest.records import dish_of
from embryostream.ingest.table import OVERFLOW, Layout, NoHeaderError, Row, Table
from embryostream.ingest.typed_times import TimeReader
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import canonical_dish_id, canonical_embryo_id, embryo_name
from embryostream.schemas.records import Outcome, Record

log = logging.getLogger(__name__)

MOST_BIRTHS = 6
MOST_EMBRYOS = 10
_CLAUSE = re.compile(r"[,;()]|\. | - |\bbut\b")
_UNFERTILISED = re.compile(r"\b(no[nt]?|failed( to)?)[ -]?fertili|fertili[sz]ation fail")
_NONVIABLE = re.compile(r"\b(arrest|abnormal|degenera|unfertili)|(?<![\w.])[013][ -]?pn")
# A denial, a doubt, or a genetic result, which says nothing of how the embryo developed.
_OTHERWISE = re.compile(r"\b(no[nt]?|never|without|possibl[ey]|suspected|pg[tsd]\w*)\b|\?")
# Short, and never a run of letters that could be a name.
_GRADE = re.compile(r"(?ai)(?!.*[^\W\d]{4})[\w +./-]{1,16}|excellent|good|fair|poor")
_NO_RECORD = Record()
_BY_WELL = "dish_id", "well", "fate"
_LAYOUT = Layout(
    (*OUTCOME_FIELDS, "dish_id", "well"), [("embryo_id", "fate"), _BY_WELL, ("births",)]
)


@dataclass
class Outcomes:
    by_embryo: dict[str, Outcome] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def read_outcomes(
    path: Path, records: Mapping[str, Record], mapping: Path | None = None
) -> dict[str, Outcome]:
    """Refuse the file over any row that could mislabel an embryo, and log lesser problems."""
    lab = read_mapping(mapping)
    table = outcome_table(path, lab)
    outcomes = outcomes_in(table, records, lab)
    numbered = not table.columns.keys() & {"dish_id", "embryo_id"}
    if numbered and records and not any(o.dish_id in records for o in outcomes.by_embryo.values()):
        raise InputError(
            f"{path}: has no transfer that the records know. With no dish_id or embryo_id, "
            "give this same file as --records."
        )
    for line in summarised(outcomes.problems):
        log.warning("%s: %s.", path, line)
    return outcomes.by_embryo


def outcome_table(path: Path, lab: LabMapping) -> Table:
    # A register's header may show only its births here, so its record fields count towards it.
    table = Table(path, _LAYOUT._replace(beside=(*RECORD_FIELDS, *lab.extra)), lab)
    if "embryo_id" in table.columns and "fate" not in table.columns:
        raise NoHeaderError(
            f"{path}: has embryo_id but no fate. Add it, or name it in a --mapping."
        )
    return table


def _lists_embryos(table: Table) -> bool:
    """Any other table of outcomes is a register, with a row for each transfer."""
    return "embryo_id" in table.columns or table.columns.keys() >= set(_BY_WELL)


def outcomes_in(table: Table, records: Mapping[str, Record], lab: LabMapping) -> Outcomes:
    reader = _Reader(table, lab)
    if _lists_embryos(table):
        reader.read_embryos(records)
    else:
        reader.read_transfers()
    return reader.outcomes


class _Reader:
    def __init__(self, table: Table, lab: LabMapping) -> None:
        written = (text for row in table.rows(["transferred_on"]) for text in row.cells.values())
        self._table, self._times = table, TimeReader(written, None, lab.dates)
        self.outcomes = Outcomes(problems=list(table.problems))

    def read_embryos(self, records: Mapping[str, Record]) -> None:
        rows, read = self._rows_by_embryo(), self.outcomes.by_embryo
        transfers: dict[tuple[str, str | date | None], list[str]] = {}
        for embryo_id, row in rows.items():
            fate = self._strict(row, "fate", _fate)
            if fate != "transfer" and self._births(row):
                raise self._refusal(row, "has births, so its fate must be transfer")
            if fate is None:
                continue  # Still in culture.
            dish_id = embryo_id.rpartition("-")[0]
            nonviable = fate == "discard" and _nonviable(row.cells.get("discard_reason", ""))
            read[embryo_id] = outcome = Outcome(
                embryo_id=embryo_id,
                fate=fate,
                nonviable=nonviable,
                **self._details(row, dish_id),
            )
            if fate == "transfer":
                # Labs often number transfers 1, 2, 3 for each patient.
                record = records.get(dish_id, _NO_RECORD)
                patient = record.patient_key or record.cycle_id or dish_id
                transfer = outcome.transfer_id or outcome.transferred_on
                transfers.setdefault((patient, transfer), []).append(embryo_id)
        for (patient, transfer), embryos in transfers.items():
            listed = {name: rows[name] for name in embryos}
            for part in self._by_day(listed, records) if transfer else [listed]:
                day = read[next(iter(part))].transferred_on
                keys = {None, day} - {transfer} if transfer else ()
                loose = [name for key in keys for name in transfers.get((patient, key), ())]
                self._refuse_loose(part, {name: rows[name] for name in loose}, records)
                self._share_births(part, transfer is not None)

    def read_transfers(self) -> None:
        """Give each transferred embryo a name that is no well's, since the row names none."""
        counted = "embryos_transferred" in self._table.columns
        if not counted:
            cause = "has no embryos_transferred, so each row is taken for one embryo"
            self.outcomes.problems.append(Problem("the header", cause, False))
        seen: Counter[str] = Counter()
        for row in self._table.rows():
            if row.overflows:
                raise self._refusal(row, OVERFLOW)
            fate = self._strict(row, "fate", _fate)
            births = self._lenient(row, "births", lambda text: cells.whole(text, 0, MOST_BIRTHS))
            embryos = self._lenient(row, "embryos_transferred", _embryos) if counted else 1
            if not counted and (births or 0) > 1:
                raise self._refusal(row, "has several births, so embryos_transferred is needed")
            dish_id = canonical_dish_id(dish_of(row, self._table))
            if not dish_id:
                self.outcomes.problems.append(Problem(row.place, "names no dish; left out", True))
            elif embryos and (fate == "transfer" or "fate" not in row.headers):
                details = self._details(row, dish_id)
                details["transfer_id"] = details["transfer_id"] or self._table.row_id(row)
                for _ in range(embryos):
                    seen[dish_id] += 1
                    name = f"{dish_id}-e{seen[dish_id]}"
                    self.outcomes.by_embryo[name] = Outcome(
                        embryo_id=name, fate="transfer", **_label(births, embryos), **details
                    )
            elif births:
                cause = "gives births with no embryo transferred; left out"
                self.outcomes.problems.append(row.problem("births", cause, drops_row=True))

    def _rows_by_embryo(self) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        for row in self._table.rows():
            if row.overflows:
                raise self._refusal(row, OVERFLOW)
            if len(row.cells) == 1 and " " in row.cells.get(
                "embryo_id", row.cells.get("dish_id", "")
            ):
                continue  # A footnote.
            embryo_id = self._embryo_id(row)
            for column in ("embryo_id", "dish_id", "well"):
                row.cells.pop(column, None)
            if rows.setdefault(embryo_id, row).cells != row.cells:
                raise self._refusal(row, f"contradicts {rows[embryo_id].place}")
        return rows

    def _embryo_id(self, row: Row) -> str:
        """An id that names no well is the lab's own label, such as AA1."""
        dish, _, well = row.cells.get("embryo_id", "").rpartition("-")
        if not (dish and well.isdecimal()) and row.headers.keys() >= set(_BY_WELL):
            try:
                return embryo_name(*dish_and_well(row))
            except ValueError as error:
                raise self._refusal(row, str(error)) from None
        if "embryo_id" not in row.cells:
            raise self._refusal(row, "has no embryo_id")
        return canonical_embryo_id(self._strict(row, "embryo_id", cells.identifier))

    def _by_day(self, rows: dict[str, Row], records: Mapping[str, Record]) -> list[dict[str, Row]]:
        """Part transfers that share an id, since some labs count from 1 in each cycle."""
        read = self.outcomes.by_embryo
        days: dict[date | None, dict[str, Row]] = {}
        for name, row in rows.items():
            days.setdefault(read[name].transferred_on, {})[name] = row
        if None not in days:
            return list(days.values())
        cycles = {records.get(read[name].dish_id, _NO_RECORD).cycle_id for name in rows}
        counted = any("embryos_transferred" in row.cells for row in rows.values())
        born = any(map(self._births, rows.values()))
        if len(days) > 2 or (len(cycles) > 1 and born and not counted):
            cause = "needs transferred_on, as the patient's transfer_id may name several transfers"
            raise self._refusal(next(iter(days[None].values())), cause)
        # A sheet may give the day in a transfer's first row only.
        if day := next(filter(None, days), None):
            for name in days[None]:
                read[name] = read[name].model_copy(update={"transferred_on": day, "year": day.year})
        return [rows]

    def _refuse_loose(
        self, rows: dict[str, Row], loose: dict[str, Row], records: Mapping[str, Record]
    ) -> None:
        """Merged cells leave a transfer's second row blank, which would double its label."""
        if any("embryos_transferred" in row.cells for row in rows.values()):
            return

        def cycle(name: str) -> str:
            dish_id = self.outcomes.by_embryo[name].dish_id
            return records.get(dish_id, _NO_RECORD).cycle_id or dish_id

        for name, row in loose.items():
            for other, known in rows.items():
                # A row with other births, such as 0, cannot be of that transfer.
                born = self._births(known)
                same = self.outcomes.by_embryo[name].transferred_on or cycle(name) == cycle(other)
                if born and same and self._births(row) in (None, born):
                    what = "transfer_id" if "transfer_id" in known.cells else "transferred_on"
                    raise self._refusal(row, f"needs {what}, as it may belong with {known.place}")

    def _share_births(self, rows: dict[str, Row], together: bool) -> None:
        *_, last = rows.values()
        births = {name: self._births(row) for name, row in rows.items()}
        counts = set(births.values()) - {None}
        # A sheet may list only those embryos of a transfer that were filmed.
        sizes = {self._strict(row, "embryos_transferred", _embryos) for row in rows.values()}
        size = max(sizes - {None}, default=len(rows))
        if not together and len(rows) > 1:
            if counts - {0}:
                raise self._refusal(last, "needs a transfer_id, as the patient had several embryos")
            labels = {name: {"births_per_embryo": 0.0} for name in rows if births[name] == 0}
        elif len(counts) > 1:
            raise self._refusal(last, "births must be the same for all embryos of one transfer")
        elif len(sizes - {None}) > 1 or size < len(rows):
            raise self._refusal(last, "embryos_transferred contradicts the rows of its transfer")
        else:
            labels = dict.fromkeys(rows, _label(next(iter(counts), None), size))
        for name, label in labels.items():
            self.outcomes.by_embryo[name] = self.outcomes.by_embryo[name].model_copy(update=label)

    def _details(self, row: Row, dish_id: str) -> dict[str, Any]:
        day = self._strict(row, "transferred_on", lambda t: self._times.day(t, dish_id))
        year = self._lenient(row, "year", lambda text: cells.whole(text, 1978, 2200))
        return {
            "transfer_id": self._strict(row, "transfer_id", cells.identifier),
            "transferred_on": day,
            "year": day.year if day else year,
            "grade": self._lenient(row, "grade", _grade),
            "pgt": self._lenient(row, "pgt", lambda text: cells.word(text, WORDS["pgt"])),
        }

    def _births(self, row: Row) -> int | None:
        births: int | None = self._strict(row, "births", lambda t: cells.whole(t, 0, MOST_BIRTHS))
        return births

    def _strict(self, row: Row, column: str, read: Callable[[str], Any]) -> Any:
        try:
            return read(row.cells[column]) if column in row.cells else None
        except ValueError as error:
            raise self._refusal(row, f"{row.headers[column]} {error}") from None

    def _lenient(self, row: Row, column: str, read: Callable[[str], Any]) -> Any:
        try:
            return read(row.cells[column]) if column in row.cells else None
        except ValueError as error:
            self.outcomes.problems.append(row.problem(column, f"{error}; left out"))
            return None

    def _refusal(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self._table.path}, {row.place}: {cause}. Mend that row.")


def _label(births: int | None, embryos: int) -> dict[str, Any]:
    # Identical twins from one embryo are still one embryo's success.
    share = None if births is None else min(1.0, births / embryos)
    return {"births_per_embryo": share, "embryos_transferred": embryos}


def _nonviable(reason: str) -> bool:
    """Leave a doubtful reason without a label, rather than teach that a good embryo failed."""
    text = _UNFERTILISED.sub("unfertili", reason.casefold().replace("_", " "))
    return any(_NONVIABLE.search(c) and not _OTHERWISE.search(c) for c in _CLAUSE.split(text))


@lru_cache(maxsize=64)
def _fate(text: str) -> str:
    return cells.word(text, WORDS["fate"])


def _embryos(text: str) -> int:
    return cells.whole(text, 0, MOST_EMBRYOS)


def _grade(text: str) -> str:
    if not _GRADE.fullmatch(text):
        raise ValueError("is not a short grade, such as 4AA or good")
    return text.upper()
