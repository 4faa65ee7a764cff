"""Cycles, scores and images. A cycle is named in the query: its name may hold a slash."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel
from pydantic_core import to_json

from embryostream.dashboard.api.access import Embryologist, Limit, Offset, Service, Viewer
from embryostream.dashboard.notes import outcomes_csv
from embryostream.dashboard.outlines import Outline, outlines_of
from embryostream.dashboard.replies import Curves, CycleDetail, FrozenEmbryo, Page, RankChange
from embryostream.dashboard.summaries import CycleSummary
from embryostream.schemas.identifiers import Identifier, Run, Well
from embryostream.schemas.messages import ScoreRow
from embryostream.schemas.notices import full_notice
from embryostream.storage.jpeg import with_end_marker
from embryostream.storage.spreadsheet import csv_line

T = TypeVar("T")
router = APIRouter(tags=["cycles"])


class ScoreDetail(BaseModel):
    row: ScoreRow
    planes: list[int]


def _found(value: T | None, what: str) -> T:
    if value is None:
        raise HTTPException(404, f"There is no such {what}.")
    return value


def _download(lines: Iterable[str], name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response("".join(lines).encode("utf-8-sig"), media_type="text/csv", headers=headers)


@router.get("/cycles")
def cycles(
    view: Viewer,
    state: Literal["culture", "finished"] = "culture",
    search: Annotated[str, Query(max_length=200)] = "",
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[CycleSummary]:
    """`search` matches part of a cycle's or a dish's name."""
    return view.cycles(state == "finished", search, offset, limit)


@router.get("/cycle")
def cycle(view: Viewer, cycle_id: str) -> CycleDetail:
    return _found(view.cycle(cycle_id), "cycle")


@router.post("/cycle/visit", status_code=204)
def visit(view: Viewer, cycle_id: str) -> None:
    """Note that the user has seen the cycle as it is now, for `since_visit`."""
    view.visit(cycle_id)


@router.get("/cycle/curves", response_model=Curves)
def curves(
    view: Viewer, cycle_id: str, after: Annotated[int, Query(ge=0, lt=2**63)] = 0
) -> Response:
    return Response(to_json(view.curves(cycle_id, after)), media_type="application/json")


@router.get("/cycle/rank-changes")
def rank_changes(
    view: Viewer, cycle_id: str, offset: Offset = 0, limit: Limit = 100
) -> Page[RankChange]:
    """Every order that was published, newest first."""
    return view.rank_changes(cycle_id, offset, limit)


@router.get("/cycle/to-warm")
def to_warm(view: Viewer, cycle_id: str) -> list[FrozenEmbryo]:
    """The patient's frozen embryos from all cycles, model by model, this cycle's model first.

    Within a model the best come first, and those marked apart last.
    """
    return view.to_warm(cycle_id)


@router.get("/cycle/scores.csv", response_class=Response)
def scores_csv(view: Viewer, dashboard: Service, cycle_id: str) -> Response:
    _found(view.summary(cycle_id), "cycle")
    rows = [
        [*dict(row).values(), full_notice(row.basis, dashboard.cards.known.get(row.model))]
        for row in view.rows(cycle_id)
    ]
    return _download(map(csv_line, [[*ScoreRow.model_fields, "notice"], *rows]), "scores.csv")


@router.get("/outcomes.csv", response_class=Response)
def outcomes(_: Embryologist, dashboard: Service) -> Response:
    """The fates and births entered here, as `embryostream train --outcomes` reads them."""
    return _download(outcomes_csv(dashboard.index), "outcomes.csv")


@router.get("/score")
def score(
    view: Viewer, dashboard: Service, dish_id: Identifier, well: Well, run: Run
) -> ScoreDetail:
    row = _found(view.row(dish_id, well, run), "frame")
    return ScoreDetail(row=row, planes=dashboard.images.planes(dish_id, well, run))


@router.get("/outlines")
def outlines(
    view: Viewer, dashboard: Service, dish_id: Identifier, well: Well, run: Run, image: str
) -> list[Outline]:
    """What the morphology network saw in the scored plane alone. `image` is that of the row."""
    row = _found(view.row(dish_id, well, run), "frame")
    return outlines_of(dashboard.archive, row.model_copy(update={"image": image}))


@router.get("/image", response_class=Response)
def image(
    _: Viewer,
    dashboard: Service,
    dish_id: Identifier,
    well: Well,
    run: Run,
    plane: int | None = None,
    image: str | None = None,
) -> Response:
    """With a row's `image` in the address, browsers may cache: a correction changes it."""
    data = _found(dashboard.images.read(dish_id, well, run, plane, image), "image")
    headers = {"Cache-Control": "private, max-age=3600"} if image else {}
    return Response(with_end_marker(data), media_type="image/jpeg", headers=headers)
