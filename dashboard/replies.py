"""The shapes that the API answers with."""

from datetime import date, datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

from embryostream.dashboard.development import DevelopmentView
from embryostream.dashboard.summaries import CycleSummary
from embryostream.schemas.messages import Alert, Basis, Ranking, Standing, Status

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int


class EmbryoNotes(BaseModel):
    discard_reason: str | None = None
    transferred_on: date | None = None
    births: int | None = None
    override_reason: str | None = None


class CycleDetail(BaseModel):
    summary: CycleSummary
    ranking: Ranking
    notes: dict[str, EmbryoNotes]
    development: dict[str, DevelopmentView]
    """By embryo. One with no usable frame at a known hour is left out."""
    own_choice: tuple[str, ...] | None
    actions: int
    """How many entries its audit trail has."""


class Curve(BaseModel):
    """One embryo's rows as parallel lists, in order of time."""

    embryo_id: str
    dish_id: list[str]
    well: list[int]
    run: list[int]
    hours: list[float | None]
    status: list[Status]
    reason: list[str | None]
    image: list[str]
    box: list[tuple[int, int, int] | None]
    viability: list[float | None]
    low: list[float | None]
    high: list[float | None]
    rank: list[int | None]
    stage: list[str | None]


class Curves(BaseModel):
    sequence: int
    """Pass it as `after` for only the rows changed since. A row is its dish, well and run."""
    embryos: list[Curve]


class RankChange(BaseModel):
    at: datetime
    hours: float | None
    cause: Literal["frames", "correction", "model"]
    embryos: list[str]
    """The new order, best first."""


class Place(BaseModel):
    dish_id: str
    well: int


class AlertView(BaseModel):
    alert: Alert
    cycle_ids: list[str]
    places: dict[str, Place]
    """For an alert that names embryos, where each embryo of the cycle is now."""
    acknowledged_by: str | None
    acknowledged_at: datetime | None


class ModelInUse(BaseModel):
    model: str
    basis: Basis


class FrozenEmbryo(BaseModel):
    """A frozen embryo of the same patient, with the last score that it had."""

    cycle_id: str
    standing: Standing
    model: str
    basis: Basis
    hidden: bool
