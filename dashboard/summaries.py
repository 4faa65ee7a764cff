"""A cycle in one line of the lab's page."""

from datetime import datetime, timedelta

from embryostream.schemas.messages import Basis, DishProgress, Ranking
from embryostream.schemas.records import MAX_HOURS, Frozen

SILENT_INTERVALS = 3
USUAL_INTERVAL_MINUTES = 20


class Leader(Frozen):
    embryo_id: str
    dish_id: str
    well: int
    run: int
    viability: float | None
    low: float | None
    high: float | None
    image: str | None = None
    box: tuple[int, int, int] | None = None
    """As in its frame's row, once that has arrived."""


class SinceVisit(Frozen):
    at: datetime
    hours: float | None
    leaders_then: tuple[str, ...]
    leader_changed: bool
    """None of those who led then leads now."""
    new_alerts: int


class CycleSummary(Frozen):
    cycle_id: str
    dish_ids: tuple[str, ...]
    hours: float | None
    hours_assumed: bool
    too_early: bool
    embryos: int
    ranked: int
    leaders: tuple[Leader, ...]
    """More than one in a tie; none while it is too early, or hidden."""
    age: float | None
    time_problem: str | None
    last_frame_at: datetime | None
    overdue_at: datetime | None
    """From this moment, with no further frame, its scores are stale."""
    model: str
    basis: Basis
    finished: bool = False
    hidden: bool = False
    """Blind mode hides its scores from this user."""
    open_alerts: int = 0
    since_visit: SinceVisit | None = None


def overdue_at(dish: DishProgress) -> datetime | None:
    if dish.last_frame_at is None or dish.state == "finished":
        return None
    minutes = SILENT_INTERVALS * (dish.interval_minutes or USUAL_INTERVAL_MINUTES)
    return dish.last_frame_at + timedelta(minutes=minutes)


def dish_ends_at(dish: DishProgress, now: float) -> float:
    """A dish taken out with no fates recorded sends nothing more, but still passes 168 h."""
    if dish.state == "finished":
        return 0
    seen = dish.last_frame_at.timestamp() if dish.last_frame_at else now
    return seen + (MAX_HOURS - (dish.hours or 0)) * 3600


def ends_at(ranking: Ranking, now: float) -> float:
    return max(dish_ends_at(dish, now) for dish in ranking.dishes)


def summarise(ranking: Ranking) -> CycleSummary:
    dishes = ranking.dishes
    leaders = [] if ranking.too_early else [entry for entry in ranking.embryos if entry.tier == 1]
    return CycleSummary(
        cycle_id=ranking.cycle_id,
        dish_ids=tuple(dish.dish_id for dish in dishes),
        hours=ranking.hours,
        hours_assumed=ranking.hours_assumed,
        too_early=ranking.too_early,
        embryos=sum(e.status != "empty" or e.hours is not None for e in ranking.embryos),
        ranked=sum(entry.rank is not None for entry in ranking.embryos),
        leaders=tuple(Leader.model_validate(entry, from_attributes=True) for entry in leaders),
        age=next(filter(None, (dish.record.age for dish in dishes)), None),
        time_problem=next(filter(None, (dish.time_problem for dish in dishes)), None),
        last_frame_at=max(filter(None, (dish.last_frame_at for dish in dishes)), default=None),
        overdue_at=min(filter(None, map(overdue_at, dishes)), default=None),
        model=ranking.model,
        basis=ranking.basis,
    )
