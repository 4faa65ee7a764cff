"""Alerts, actions, the state of the system, and the stream of changes."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel
from sse_starlette import EventSourceResponse, ServerSentEvent

from embryostream.dashboard.accounts import UserRole
from embryostream.dashboard.actions import Action, ActionRequest, SetBlind
from embryostream.dashboard.api.access import (
    Admin,
    Limit,
    Offset,
    Secret,
    Service,
    Viewer,
    holder,
    require,
)
from embryostream.dashboard.index import Changed
from embryostream.dashboard.replies import AlertView, ModelInUse, Page
from embryostream.dashboard.service import Dashboard
from embryostream.dashboard.summaries import CycleSummary
from embryostream.dashboard.views import View
from embryostream.dashboard.watchdog import Instrument
from embryostream.schemas.card import ModelCard
from embryostream.schemas.messages import Basis, DeadLetter
from embryostream.schemas.notices import MORPHOLOGY_NOTICE, NOTICES, UNEVALUATED, caution

router = APIRouter(tags=["lab"])

PULSE_SECONDS = 3
SECONDS_BETWEEN_EVENTS = 0.03
_ROLE_FOR: dict[str, UserRole] = {"blind": "embryologist", "retry": "admin"}


class Status(BaseModel):
    now: datetime
    """The server's clock. Ages are counted from it, whatever the browser's says."""
    problem: str | None
    """Why what is shown may be out of date."""
    open_alerts: int
    models: list[ModelInUse]
    """Those behind the cycles in culture."""
    notices: dict[Basis, str]
    cautions: dict[str, str | None]
    """For each evaluated model, what must stand beside its scores; null if it showed a gain."""
    unevaluated: str = UNEVALUATED
    """The caution for every other model."""
    morphology_notice: str = MORPHOLOGY_NOTICE


class ModelDetail(ModelInUse):
    card: ModelCard | None
    caution: str | None


class CycleChanged(BaseModel):
    cycle_id: str
    summary: CycleSummary | None
    """Null once all of its dishes have moved to other cycles."""


class Refusal(BaseModel):
    id: str
    letter: DeadLetter
    retried_at: datetime | None
    """Set if it has not been refused again since a retry."""


def _status(dashboard: Dashboard, view: View) -> Status:
    now = dashboard.clock()
    rebuilding = "reading earlier results from the archive" if dashboard.rebuild.under_way else None
    return Status(
        now=datetime.fromtimestamp(now, UTC),
        problem=dashboard.health.why_unready() or rebuilding,
        open_alerts=view.alerts("open", None, 0, 0).total,
        models=view.models(in_culture=True),
        notices=NOTICES,
        cautions={model: caution(card) for model, card in dashboard.cards.known.items()},
    )


@router.get("/status")
def status(view: Viewer, dashboard: Service) -> Status:
    return _status(dashboard, view)


@router.get("/models")
def models(view: Viewer, dashboard: Service) -> list[ModelDetail]:
    """Every model behind a cycle's present scores, the last used first, with its model card."""
    found = [
        (used, dashboard.cards.known.get(used.model)) for used in view.models(in_culture=False)
    ]
    return [ModelDetail(**dict(used), card=card, caution=caution(card)) for used, card in found]


@router.get("/alerts")
def alerts(
    view: Viewer,
    state: Literal["open", "holding", "all"] = "open",
    cycle_id: str | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[AlertView]:
    """`holding` alerts are not resolved; `open` ones are not acknowledged either."""
    return view.alerts(state, cycle_id, offset, limit)


@router.get("/instruments")
def instruments(_: Viewer, dashboard: Service) -> list[Instrument]:
    return dashboard.watchdog.instruments


@router.post("/actions", status_code=201)
def act(request: ActionRequest, view: Viewer, dashboard: Service) -> Action:
    """The action is in the archive when this answers. The new ranking follows as an event."""
    require(view.user, _ROLE_FOR.get(request.body.kind, "embryologist"))
    if isinstance(request.body, SetBlind) and dashboard.settings.blind:
        raise HTTPException(403, "Blind mode is on for the whole lab.")
    action = dashboard.desk.act(view, request)
    return action.model_copy(update={"on_screen": None}) if view.hides(action.cycle_id) else action


@router.get("/audit")
def audit(
    view: Viewer, cycle_id: str | None = None, offset: Offset = 0, limit: Limit = 100
) -> Page[Action]:
    """Without `cycle_id` it is for admins, since it names refused inputs and erasures."""
    require(view.user, "admin" if cycle_id is None else "viewer")
    return view.audit(cycle_id, offset, limit)


@router.get("/refusals")
def refusals(_: Admin, dashboard: Service, offset: Offset = 0, limit: Limit = 100) -> Page[Refusal]:
    db = dashboard.index.db
    rows = db.all(
        "SELECT id, letter, iif(at >= refused_at, at, NULL) AS retried"
        " FROM refusals LEFT JOIN retries USING (id)"
        " ORDER BY retried IS NOT NULL, refused_at DESC LIMIT ? OFFSET ?",
        (limit, offset),
    )
    items = [
        Refusal(id=name, letter=DeadLetter.model_validate_json(letter), retried_at=retried)
        for name, letter, retried in rows
    ]
    return Page(items=items, total=db.one("SELECT count(*) FROM refusals"))


@router.get("/events", response_class=EventSourceResponse)
async def events(_: Viewer, secret: Secret, dashboard: Service) -> EventSourceResponse:
    """Server-sent events. Nothing is replayed: after connecting, fetch whatever you show.

    `status` carries what `/status` gives, at least every 3 s; `cycle` carries `cycle_id` and
    `summary`; `alerts`, `refusals` and `instruments` say that those lists have changed.
    """
    return EventSourceResponse(_events(dashboard, secret))


async def _events(dashboard: Dashboard, secret: str) -> AsyncIterator[ServerSentEvent]:
    loop, pulse_due = asyncio.get_running_loop(), 0.0
    with dashboard.hub.listening() as listener:
        changed: set[Changed] = set()
        # Asked each time, so that logging out or being disabled ends the stream too.
        while not dashboard.health.stopping.is_set() and (user := holder(dashboard, secret)):
            view = dashboard.view(user)
            if loop.time() >= pulse_due or ("alerts", None) in changed:
                yield ServerSentEvent(_status(dashboard, view).model_dump_json(), event="status")
                pulse_due = loop.time() + PULSE_SECONDS
            for what, cycle_id in changed:
                if cycle_id is None:
                    yield ServerSentEvent("{}", event=what)
                else:
                    news = CycleChanged(cycle_id=cycle_id, summary=view.summary(cycle_id))
                    yield ServerSentEvent(news.model_dump_json(), event=what)
            await asyncio.sleep(SECONDS_BETWEEN_EVENTS)
            changed = await listener.next(max(0, pulse_due - loop.time()))
