"""The records and outcomes that a clinic would keep, and the truth that it would not."""

import csv
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from embryostream.simulator.cohort import Cycle
from embryostream.simulator.development import NEVER

Row = dict[str, object]


def write_tables(out: Path, cohort: Sequence[Cycle], until_hours: float | None = None) -> None:
    """Write `records.csv`, `outcomes.csv` and the tables under `truth/`."""
    write_records(out / "records.csv", cohort)
    _write(out / "outcomes.csv", _outcomes(cohort))
    _write(out / "truth" / "embryos.csv", _embryos(cohort))
    _write(out / "truth" / "frames.csv", _frames(cohort, until_hours))


def write_records(path: Path, cohort: Sequence[Cycle]) -> None:
    """Write only what is known while the embryos are still in culture."""
    _write(path, _records(cohort))


def _write(path: Path, rows: Iterator[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for index, row in enumerate(rows):
            if index == 0:
                writer.writerow(row)
            writer.writerow(row.values())


def _records(cohort: Sequence[Cycle]) -> Iterator[Row]:
    for cycle in cohort:
        patient = cycle.patient
        for dish in cycle.dishes:
            row: Row = {
                "cycle_id": cycle.cycle_id,
                "dish_id": dish.dish_id,
                "patient_id": patient.patient_id,
                "egg_provider_id": patient.egg_provider_id,
                "egg_source": patient.egg_source,
                "inseminated_at": cycle.inseminated_at.isoformat(),
                "first_frame_at": (cycle.inseminated_at + dish.first_frame_after).isoformat(),
                "interval": _duration(dish.interval),
                "age": patient.age,
                "bmi": patient.bmi,
                "amh": patient.amh,
                "oocytes": cycle.oocytes,
                "method": cycle.method,
            }
            yield row | dict.fromkeys(cycle.unrecorded)


def _outcomes(cohort: Sequence[Cycle]) -> Iterator[Row]:
    for embryo in (embryo for cycle in cohort for embryo in cycle.embryos):
        outcome = embryo.outcome
        yield {
            "embryo_id": embryo.embryo_id,
            "fate": outcome.fate,
            "transfer_id": outcome.transfer_id,
            "births": outcome.births,
            "transferred_on": outcome.transferred_on,
            "discard_reason": outcome.discard_reason,
            "pgt": None,
            "grade": embryo.development.grade(embryo.removed_at),
        }


def _embryos(cohort: Sequence[Cycle]) -> Iterator[Row]:
    for cycle in cohort:
        for embryo in cycle.embryos:
            life = embryo.development
            events = {
                "tPNa": life.t_pna,
                "tPNf": life.t_pnf,
                **{f"t{cells}": life.time_of(cells) for cells in range(2, 9)},
                "t9+": life.time_of(9),
                "tM": life.t_m,
                "tSB": life.t_sb,
                "tB": life.t_b,
                "tEB": life.t_eb,
                "tHB": life.t_hb,
                "arrested_at": life.arrested_at,
                "collapsed_at": min(life.collapses, default=NEVER),
            }
            yield {
                "embryo_id": embryo.embryo_id,
                "cycle_id": cycle.cycle_id,
                "chance": round(embryo.chance, 6),
                "birth": int(embryo.birth),
                **{name: round(at, 3) if at < NEVER else None for name, at in events.items()},
                "removed_at": embryo.removed_at,
                "pronuclei": life.pronuclei,
                "cleavage": life.cleavage if life.divisions else None,
                "fragmentation": round(life.fragmentation, 3) if life.divisions else None,
                "asymmetry": round(life.asymmetry, 3) if life.divisions else None,
                "icm": round(life.icm, 3) if life.t_b < NEVER else None,
                "te": round(life.te, 3) if life.t_b < NEVER else None,
                "grade": life.grade(embryo.removed_at),
            }


def _frames(cohort: Sequence[Cycle], until_hours: float | None) -> Iterator[Row]:
    for dish in (dish for cycle in cohort for dish in cycle.dishes):
        hours_of = {run: dish.hours(run) for run in dish.runs(until_hours)}
        for embryo in dish.embryos:
            for run, hours in hours_of.items():
                yield {
                    "embryo_id": embryo.embryo_id,
                    "run": run,
                    "hours": round(hours, 4),
                    "stage": embryo.stage(hours),
                    "fault": embryo.fault_at(hours),
                }


def _duration(interval: timedelta) -> str:
    seconds = round(interval.total_seconds())
    return f"{seconds}s" if seconds % 60 else f"{seconds // 60}m"
