"""What actions say of an embryo beyond its marks, and the outcomes file that they add up to."""

from collections.abc import Iterator, Sequence

from embryostream.dashboard.actions import Action, EnterOutcome, Override, RecordPgt, SetFate
from embryostream.dashboard.index import Index
from embryostream.dashboard.replies import EmbryoNotes
from embryostream.storage.spreadsheet import csv_line


def notes_from(actions: Sequence[Action]) -> dict[str, EmbryoNotes]:
    notes: dict[str, EmbryoNotes] = {}
    for body in (action.body for action in actions):
        if isinstance(body, SetFate | Override | EnterOutcome):
            note = notes.setdefault(body.embryo_id, EmbryoNotes())
            if isinstance(body, SetFate):
                note.discard_reason = body.discard_reason if body.fate == "discard" else None
                note.transferred_on = body.transferred_on
                note.births = note.births if body.fate == "transfer" else None
                note.override_reason = body.override_reason or note.override_reason
            elif isinstance(body, Override):
                note.override_reason = body.reason
            else:
                note.births = body.births
    return notes


def outcomes_csv(index: Index) -> Iterator[str]:
    """Give the file that `embryostream train --outcomes` reads."""
    query = "SELECT action FROM actions WHERE kind IN ('fate', 'outcome', 'pgt') ORDER BY position"
    actions = [Action.model_validate_json(row[0]) for row in index.db.all(query)]
    bodies = [action.body for action in actions]
    fates = {body.embryo_id: body.fate for body in bodies if isinstance(body, SetFate)}
    results = {body.embryo_id: body.pgt for body in bodies if isinstance(body, RecordPgt)}
    yield csv_line(("embryo_id", "fate", "births", "transferred_on", "discard_reason", "pgt"))
    for embryo_id, note in sorted(notes_from(actions).items()):
        if fate := fates.get(embryo_id):
            known = note.births, note.transferred_on, note.discard_reason, results.get(embryo_id)
            yield csv_line((embryo_id, fate, *known))
