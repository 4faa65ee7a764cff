"""Rankings and score rows, on standard output."""

import sys
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from embryostream.schemas.card import ModelCard
from embryostream.schemas.errors import InputError
from embryostream.schemas.messages import Basis, Message, Ranking, ScoreRow, Standing
from embryostream.schemas.notices import full_notice
from embryostream.storage.spreadsheet import csv_line

_SPREAD = "Low to high is the spread of the ensemble, not a confidence interval; = marks a tie."
_FATES = {"transfer": "transferred", "freeze": "frozen", "discard": "discarded"}


def ranking_table(ranking: Ranking) -> Group:
    when = "time unknown" if ranking.hours is None else f"{ranking.hours:.1f} h"
    assumed = " (assumed)" if ranking.hours_assumed else ""
    early = ", too early to rank" if ranking.too_early else ""
    tiers = [entry.tier for entry in ranking.embryos]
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
            f"{entry.tier}="
            if entry.tier and tiers.count(entry.tier) > 1
            else str(entry.rank or "-"),
            entry.embryo_id,
            f"{entry.viability:.3f}" if current else "-",
            f"{entry.low:.2f} to {entry.high:.2f}" if current else "",
            _note(entry),
        ]
        table.add_row(*map(Text, cells))  # As Text, so that a lab's names are never read as markup.
    title = Text.assemble(
        (f"Cycle {ranking.cycle_id}", "bold"), f" at {when}{assumed}{early}, model {ranking.model}"
    )
    return Group(title, table, "")


def _note(entry: Standing) -> str:
    notes = [_FATES[entry.marks.fate]] if entry.marks.fate else []
    if entry.reason:
        notes.append(entry.reason if entry.status == "ok" else f"{entry.status}: {entry.reason}")
    if entry.stale and entry.viability is not None:
        notes.append(f"stale: was {entry.viability:.3f} at {entry.hours:.1f} h")
    return "; ".join(notes)


class Output:
    """Writes one format. A table and FHIR show rankings; the others show rows."""

    def __init__(self, form: str, card_of: Callable[[str], ModelCard | None]) -> None:
        """`card_of` gives the newest evaluation of a model, by its fingerprint."""
        self._card_of = card_of
        self.wants_rows = form in ("csv", "jsonl")
        self._console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
        self._csv = form == "csv"
        self._models: dict[str, Basis] = {}
        self._header_due = True
        self._fhir = form == "fhir"
        self._unbundled: list[Ranking] = []

    def admit(self, basis: Basis) -> None:
        """Refuse a model whose scores this format must not carry. Ask before any long work."""
        if self._fhir and basis != "clinical":
            raise InputError(
                "--format fhir would put demonstration scores, from a model trained on simulated "
                "embryos, in a patient's record as chances of birth. Give a --model trained on "
                "your own outcomes, or another --format."
            )

    def ranking(self, ranking: Ranking) -> None:
        self.admit(ranking.basis)
        self._models[ranking.model] = ranking.basis
        if self._fhir:
            self._unbundled.append(ranking)
        else:
            self._console.print(ranking_table(ranking))

    def rows(self, rows: Iterable[ScoreRow]) -> None:
        for row in rows:
            if not self._csv:
                sys.stdout.write(row.model_dump_json() + "\n")
                continue
            if self._header_due:
                self._header_due = False
                sys.stdout.write(csv_line(ScoreRow.model_fields))
            sys.stdout.write(csv_line(value for _, value in row))
        sys.stdout.flush()

    def publish(self, messages: Sequence[Message]) -> None:
        """Show live results as they come."""
        if self.wants_rows:
            self.rows(message for message in messages if isinstance(message, ScoreRow))
            return
        for message in messages:
            if isinstance(message, Ranking) and message.embryos:
                self.ranking(message)
        self.close_table()

    def close_table(self) -> None:
        notices = {
            model: full_notice(basis, self._card_of(model)) for model, basis in self._models.items()
        }
        self._models.clear()
        if self._unbundled:
            from embryostream.cli.risk_assessment import bundle_json

            print(bundle_json(self._unbundled, notices, _note), flush=True)
            self._unbundled.clear()
            return
        for model, notice in notices.items():
            which = f"Model {model}: " if len(notices) > 1 else ""
            self._console.print(Text(f"{which}{notice} {_SPREAD}", style="bold"), soft_wrap=True)
