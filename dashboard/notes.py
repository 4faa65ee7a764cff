"""What actions say of an embryo beyond its marks, and the outcomes file that they add up to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field, TypeAdapter

from embryostream.dashboard.actions import EnterOutcome, Override, RecordPgt, SetFate
from embryostream.dashboard.index import Index
from embryostream.dashboard.replies import EmbryoNotes
from embryostream.storage.spreadsheet import csv_line

Noted = SetFate | Override | EnterOutcome | RecordPgt

_BODY: TypeAdapter[Noted] = TypeAdapter(Annotated[Noted, Field(discriminator="kind")])
_COLUMNS = "embryo_id fate births transferred_on embryos_transferred discard_reason pgt"
# The rest of an entry, with the ranking that was on screen, is ten times the size.
_BODIES = (
    "SELECT json_extract(action, '$.body') FROM actions"
    " WHERE kind IN ('fate', 'outcome', 'override', 'pgt')"
)
CYCLES_OF_PATIENT = (
    "SELECT cycle_id FROM cycles WHERE cycle_id = ?1"
    " OR patient_key = (SELECT patient_key FROM cycles WHERE cycle_id = ?1)"
)


def notes_of_patient(index: Index, cycle_id: str) -> dict[str, EmbryoNotes]:
    """One transfer may take embryos from several of the patient's cycles."""
    query = f"{_BODIES} AND cycle_id IN ({CYCLES_OF_PATIENT}) ORDER BY position"
    return _notes_from(_BODY.validate_json(body) for (body,) in index.db.all(query, (cycle_id,)))


def outcomes_csv(index: Index) -> Iterator[str]:
    """Give the file that `embryostream train --outcomes` reads."""
    patients = dict(
        index.db.all(
            "SELECT substr(scope, 6), coalesce(patient_key, 'cycle:' || cycle_id)"
            " FROM scopes JOIN cycles USING (cycle_id) WHERE scope LIKE 'dish:%'"
        )
    )
    by_patient: dict[str, list[Noted]] = {}
    for (data,) in index.db.all(f"{_BODIES} ORDER BY position"):
        body = _BODY.validate_json(data)
        dish_id = body.embryo_id.rpartition("-")[0]
        by_patient.setdefault(patients.get(dish_id, dish_id), []).append(body)
    yield csv_line(_COLUMNS.split())
    for bodies in by_patient.values():
        fates = {body.embryo_id: body.fate for body in bodies if isinstance(body, SetFate)}
        results = {body.embryo_id: body.pgt for body in bodies if isinstance(body, RecordPgt)}
        notes = _notes_from(bodies)
        # Stated, since the records given to `train` may not show that two dishes are one patient's.
        sizes = Counter(note.transferred_on for note in notes.values() if note.transferred_on)
        for embryo_id, note in sorted(notes.items()):
            if fate := fates.get(embryo_id):
                day = note.transferred_on
                transfer = note.births, day, day and sizes[day]
                yield csv_line(
                    (embryo_id, fate, *transfer, note.discard_reason, results.get(embryo_id))
                )


def _notes_from(bodies: Iterable[Noted]) -> dict[str, EmbryoNotes]:
    """These are one patient's, so the embryos of one day are one transfer and share its births."""
    notes: dict[str, EmbryoNotes] = {}

    def transferred_with(note: EmbryoNotes) -> list[EmbryoNotes]:
        day = note.transferred_on
        return [n for n in notes.values() if day and n.transferred_on == day and n is not note]

    for body in bodies:
        if isinstance(body, RecordPgt):
            continue
        note = notes.setdefault(body.embryo_id, EmbryoNotes())
        if isinstance(body, Override):
            note.override_reason = body.reason
            continue
        if isinstance(body, SetFate):
            # Births stay with the embryos that it leaves, and otherwise follow a corrected date.
            own = None if body.fate != "transfer" or transferred_with(note) else note.births
            note.discard_reason = body.discard_reason if body.fate == "discard" else None
            note.transferred_on = body.transferred_on
            note.override_reason = body.override_reason or note.override_reason
            births = next((n.births for n in transferred_with(note) if n.births is not None), own)
        else:
            births = body.births
        for each in (note, *transferred_with(note)):
            each.births = births
    return notes
