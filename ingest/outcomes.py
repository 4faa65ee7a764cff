"""The outcomes file: a row per embryo."""

import re
from collections.abc import Mapping
from pathlib import Path

from embryostream.ingest import cells
from embryostream.ingest.table import Row, read_table, squeezed
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import canonical_embryo_id
from embryostream.schemas.records import Fate, Outcome, Record

MOST_BIRTHS = 6
_OPTIONAL = ("transfer_id", "births", "transferred_on", "discard_reason", "pgt", "grade")
_FATES: dict[str, Fate] = {
    "transfer": "transfer",
    "transferred": "transfer",
    "freeze": "freeze",
    "frozen": "freeze",
    "discard": "discard",
    "discarded": "discard",
}
_NONVIABLE = re.compile(r"(?<!not )\b(arrest|abnormal|degenera|unfertili|[013] ?pn)", re.IGNORECASE)


def read_outcomes(path: Path, records: Mapping[str, Record]) -> dict[str, Outcome]:
    """Read every row or refuse the file: a wrong label is worse than no model."""
    rows: dict[str, Row] = {}
    for row in read_table(path, ("embryo_id", "fate"), _OPTIONAL, {}):
        if row.overflows or "embryo_id" not in row.cells:
            raise _refusal(path, row, "has no embryo_id, or more cells than the header")
        embryo_id = canonical_embryo_id(row.cells.pop("embryo_id"))
        if rows.setdefault(embryo_id, row).cells != row.cells:
            raise _refusal(path, row, f"contradicts line {rows[embryo_id].line}")

    outcomes: dict[str, Outcome] = {}
    transfers: dict[tuple[str, str | None], list[str]] = {}
    for embryo_id, row in rows.items():
        if "fate" not in row.cells:
            continue  # Still in culture.
        fate = _FATES.get(squeezed(row.cells["fate"]))
        if fate is None:
            raise _refusal(path, row, "fate must be transfer, freeze or discard")
        if fate != "transfer" and _births(path, row):
            raise _refusal(path, row, "has births, so its fate must be transfer")
        nonviable = fate == "discard" and _NONVIABLE.search(row.cells.get("discard_reason", ""))
        outcomes[embryo_id] = Outcome(embryo_id=embryo_id, fate=fate, nonviable=bool(nonviable))
        if fate == "transfer":
            # Labs often number transfers 1, 2, 3 for each patient.
            dish_id = embryo_id.rpartition("-")[0]
            record = records.get(dish_id, Record())
            patient = record.patient_key or record.cycle_id or dish_id
            transfer = row.cells.get("transfer_id") or row.cells.get("transferred_on")
            transfers.setdefault((patient, transfer), []).append(embryo_id)

    for (_, transfer), embryos in transfers.items():
        last = rows[embryos[-1]]
        counts = {_births(path, rows[embryo_id]) for embryo_id in embryos}
        if transfer is None and len(embryos) > 1:
            if counts - {0, None}:
                raise _refusal(
                    path, last, "needs a transfer_id, as the patient had several embryos"
                )
            known = {name: 0.0 for name in embryos if _births(path, rows[name]) == 0}
        elif len(counts - {None}) > 1:
            raise _refusal(path, last, "births must be the same for all embryos of one transfer")
        else:
            # Identical twins from one embryo are still one embryo's success.
            shares = [min(1, count / len(embryos)) for count in counts if count is not None]
            known = dict.fromkeys(embryos, shares[0]) if shares else {}
        for name, share in known.items():
            outcomes[name] = Outcome(embryo_id=name, fate="transfer", births_per_embryo=share)
    return outcomes


def _births(path: Path, row: Row) -> int | None:
    if "births" not in row.cells:
        return None
    try:
        return range(MOST_BIRTHS + 1).index(cells.number(row.cells["births"]))  # type: ignore[arg-type]
    except ValueError:
        raise _refusal(path, row, f"births must be 0 to {MOST_BIRTHS}, or blank") from None


def _refusal(path: Path, row: Row, cause: str) -> InputError:
    return InputError(f"{path}, line {row.line}: {cause}. Mend that row.")
