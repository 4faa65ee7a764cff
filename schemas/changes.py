"""Everything but frames that can alter a dish's scores, and what those changes add up to."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from embryostream.schemas.identifiers import Identifier, Run, Well
from embryostream.schemas.records import Fate, Frozen, IntervalMinutes, Record


class RecordSet(Frozen):
    """Set the named fields of the dish's record. Setting `cycle_id` moves the dish."""

    kind: Literal["record"] = "record"
    record: Record
    fields: tuple[str, ...] = tuple(Record.model_fields)

    @model_validator(mode="after")
    def _names_real_fields(self) -> Self:
        if not set(self.fields) <= set(Record.model_fields):
            raise ValueError("names a field that records do not have")
        return self


class IntervalAssumed(Frozen):
    """The `--interval` in force for frames that carry no times."""

    kind: Literal["interval"] = "interval"
    minutes: IntervalMinutes | None


class TimeConfirmed(Frozen):
    """This insemination time is right, though the frames put it in doubt."""

    kind: Literal["time"] = "time"
    inseminated_at: AwareDatetime


class WellHolds(Frozen):
    """From this run on, the well holds that embryo."""

    kind: Literal["move"] = "move"
    well: Well
    from_run: Run
    embryo_id: str


class FateSet(Frozen):
    kind: Literal["fate"] = "fate"
    embryo_id: str
    fate: Fate | None


class DishFinished(Frozen):
    kind: Literal["finished"] = "finished"
    finished: bool = True


ChangeBody = RecordSet | IntervalAssumed | TimeConfirmed | WellHolds | FateSet | DishFinished


class Change(Frozen):
    """Its id and order are given once, where it is accepted, and kept on every retry."""

    version: Literal[1] = 1
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    order: int = Field(ge=0)
    author: Literal["source", "person"]
    dish_id: Identifier
    body: Annotated[ChangeBody, Field(discriminator="kind")]

    @property
    def precedence(self) -> tuple[bool, int, uuid.UUID]:
        return self.author == "person", self.order, self.id


@dataclass
class DishFacts:
    """The sum of a dish's changes, whatever order they came in."""

    dish_id: str
    record: Record = field(default_factory=Record)
    assumed_interval: float | None = None
    confirmed_time: datetime | None = None
    moves: dict[tuple[int, int], str] = field(default_factory=dict)
    fates: dict[str, Change] = field(default_factory=dict)
    finished: bool = False
    cycles: set[str] = field(default_factory=set)
    """Every cycle that the dish has ever belonged to."""
    changes: int = 0
    rescoring_changes: int = 0
    """Those that can alter a row, not only the ranking."""

    @property
    def cycle_id(self) -> str:
        return self.record.cycle_id or self.dish_id

    @classmethod
    def of(cls, dish_id: str, changes: Iterable[Change]) -> Self:
        facts = cls(dish_id, cycles={dish_id})
        for change in sorted(set(changes), key=lambda change: change.precedence):
            facts._apply(change)
        return facts

    def _apply(self, change: Change) -> None:
        self.changes += 1
        self.rescoring_changes += not isinstance(change.body, FateSet | DishFinished)
        match change.body:
            case RecordSet(record=record, fields=fields):
                values = {name: getattr(record, name) for name in fields}
                self.record = self.record.model_copy(update=values)
                self.cycles.add(self.cycle_id)
            case IntervalAssumed(minutes=minutes):
                self.assumed_interval = minutes
            case TimeConfirmed(inseminated_at=confirmed):
                self.confirmed_time = confirmed
            case WellHolds(well=well, from_run=run, embryo_id=embryo_id):
                self.moves[well, run] = embryo_id
            case FateSet(embryo_id=embryo_id):
                self.fates[embryo_id] = change
            case DishFinished(finished=finished):
                self.finished = finished


def fates_of(dishes: Iterable[DishFacts]) -> dict[str, Fate]:
    """A moved embryo's fate may have been set on any of its dishes."""
    changes = [change for dish in dishes for change in dish.fates.values()]
    bodies = [change.body for change in sorted(changes, key=lambda change: change.precedence)]
    newest = {body.embryo_id: body.fate for body in bodies if isinstance(body, FateSet)}
    return {embryo_id: fate for embryo_id, fate in newest.items() if fate is not None}
