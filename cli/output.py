"""Rankings and score rows, on standard output."""

import csv
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from embryostream.schemas.messages import Basis, Ranking, ScoreRow, Standing

_NOTICES: dict[Basis, str] = {
    "simulation": "Demonstration scores from a model trained on simulated embryos, never checked "
    "against a real birth. For research use only.",
    "clinical": "For research use only.",
}
_SPREAD = "Low to high is the spread of the ensemble, not a confidence interval."
_FATES = {"transfer": "transferred", "freeze": "frozen", "discard": "discarded"}


def notice(basis: Basis) -> str:
    return _NOTICES[basis]


def footer(basis: Basis) -> Text:
    return Text(f"{notice(basis)} {_SPREAD}", style="bold")


def ranking_table(ranking: Ranking) -> Group:
    when = "time unknown" if ranking.hours is None else f"{ranking.hours:.1f} h"
    assumed = " (assumed)" if ranking.hours_assumed else ""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("Rank", justify="right")
    table.add_column("Embryo", overflow="fold")
    table.add_column(
        "Demo score" if ranking.basis == "simulation" else "Viability", justify="right"
    )
    table.add_column("Low to high", no_wrap=True)
    table.add_column("Note")
    for entry in ranking.embryos:
        current = entry.viability is not None and not entry.stale
        cells = [
            str(entry.rank or "-"),
            entry.embryo_id,
            f"{entry.viability:.3f}" if current else "-",
            f"{entry.low:.2f} to {entry.high:.2f}" if current else "",
            _note(entry),
        ]
        table.add_row(*map(Text, cells))  # As Text, so that a lab's names are never read as markup.
    title = Text.assemble(
        (f"Cycle {ranking.cycle_id}", "bold"), f" at {when}{assumed}, model {ranking.model}"
    )
    return Group(title, table, "")


def _note(entry: Standing) -> str:
    notes = [_FATES[entry.fate]] if entry.fate else []
    if entry.reason:
        notes.append(entry.reason if entry.status == "ok" else f"{entry.status}: {entry.reason}")
    if entry.stale and entry.viability is not None:
        notes.append(f"stale: was {entry.viability:.3f} at {entry.hours:.1f} h")
    return "; ".join(notes)


class Output:
    """Writes one of the three formats. A table shows rankings; the others show rows."""

    def __init__(self, form: str) -> None:
        self.wants_rows = form != "table"
        self._console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
        self._csv = csv.writer(sys.stdout, lineterminator="\n") if form == "csv" else None
        self._bases: set[Basis] = set()
        self._header_due = True

    def ranking(self, ranking: Ranking) -> None:
        self._bases.add(ranking.basis)
        self._console.print(ranking_table(ranking))

    def rows(self, rows: Iterable[ScoreRow]) -> None:
        for row in rows:
            if self._csv is None:
                sys.stdout.write(row.model_dump_json() + "\n")
                continue
            if self._header_due:
                self._header_due = False
                self._csv.writerow(ScoreRow.model_fields)
            self._csv.writerow(_cell(value) for _, value in row)
        sys.stdout.flush()

    def close_table(self) -> None:
        for basis in sorted(self._bases):
            self._console.print(footer(basis))
        self._bases.clear()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    # A spreadsheet would run a cycle's name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else value
