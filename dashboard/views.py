"""What one user sees of the index. Blind mode is enforced here, so no page can leak a score."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from typing import Any

from embryostream.dashboard.accounts import User
from embryostream.dashboard.actions import Action, Choose
from embryostream.dashboard.corrections import Recorded
from embryostream.dashboard.development import authors_from, development_views, without_judgements
from embryostream.dashboard.index import LIST_COLUMNS, ROW_COLUMNS, Index
from embryostream.dashboard.notes import CYCLES_OF_PATIENT, notes_of_patient
from embryostream.dashboard.replies import (
    AlertView,
    Curve,
    CycleDetail,
    FrozenEmbryo,
    ModelInUse,
    Page,
    Place,
    RankChange,
)
from embryostream.dashboard.summaries import CycleSummary, Leader, SinceVisit
from embryostream.schemas.messages import Alert, ScoreRow, Standing
from embryostream.schemas.settings import Settings

_SCORES = dict.fromkeys(("viability", "low", "high", "rank"))
_IN_CYCLE = (
    "dish_id IN (SELECT substr(scope, 6) FROM scopes WHERE cycle_id = ? AND scope LIKE 'dish:%')"
)
_UNACKNOWLEDGED = "alert_id NOT IN (SELECT alert_id FROM acknowledgements)"
# Spelled so that SQLite uses its index of alerts, which it does not for `NOT resolved`.
_ALERTS_THAT_ARE = {
    "open": f"resolved = 0 AND {_UNACKNOWLEDGED}",
    "holding": "resolved = 0",
    "all": "1",
}


class View:
    def __init__(self, index: Index, user: User, settings: Settings, now: float) -> None:
        self.user, self._pixel_size = user, settings.pixel_size
        self._index, self._db, self._now = index, index.db, now
        chosen = self._db.one("SELECT blind FROM blind_users WHERE who = ?", (user.name,))
        # One who has since become a viewer could not turn it off.
        self.blind = settings.blind or bool(chosen and user.may("embryologist"))
        # A viewer cannot choose, so waits for anyone who can.
        self._chooser = user.name if user.may("embryologist") else None

    def hides(self, cycle_id: str | None) -> bool:
        return self.blind and not self._db.one(
            f"SELECT {self._revealed(':cycle')}", self._with(cycle=cycle_id)
        )

    def cycles(self, finished: bool, search: str, offset: int, limit: int) -> Page[CycleSummary]:
        search = search.strip().casefold()
        # With nothing to search for, an index alone gives the count.
        named = "instr(names, ?)" if search else "? = ''"
        where = f"FROM cycles WHERE ends_at {'<=' if finished else '>'} ? AND {named}"
        order = "last_frame_at DESC" if finished else "hours DESC"
        matching = self._now, search
        query = f"SELECT cycle_id {where} ORDER BY {order}, cycle_id LIMIT ? OFFSET ?"
        names = [row[0] for row in self._db.all(query, (*matching, limit, offset))]
        total = self._db.one(f"SELECT count(*) {where}", matching)
        return Page(items=list(filter(None, map(self.summary, names))), total=total)

    def models(self, in_culture: bool) -> list[ModelInUse]:
        """Give the models behind the cycles in culture, or behind all; the last used first."""
        # The plus keeps SQLite from going through every cycle in order of model.
        rows = self._db.all(
            "SELECT model, basis FROM cycles WHERE ends_at > ?"
            " GROUP BY +model, basis ORDER BY max(last_frame_at) DESC",
            (self._now if in_culture else -1,),
        )
        return [ModelInUse(model=model, basis=basis) for model, basis in rows]

    def summary(self, cycle_id: str) -> CycleSummary | None:
        rows = self._db.all(
            "SELECT summary, ends_at, at, visits.hours, leaders FROM cycles"
            " LEFT JOIN visits ON visits.cycle_id = cycles.cycle_id AND who = ?"
            " WHERE cycles.cycle_id = ?",
            (self.user.name, cycle_id),
        )
        if not rows:
            return None
        data, ends_at, visited_at, hours_then, leaders_then = rows[0]
        summary, hidden = CycleSummary.model_validate_json(data), self.hides(cycle_id)
        waiting, new = self._db.all(
            f"SELECT total(NOT resolved AND {_UNACKNOWLEDGED}), total(raised_at > ?) FROM scopes"
            " JOIN alert_scopes USING (scope) JOIN alerts USING (alert_id)"
            " WHERE cycle_id = ? AND NOT (? AND kind = 'ranking')",
            (visited_at, cycle_id, hidden),
        )[0]
        leaders = () if hidden else tuple(map(self._pictured, summary.leaders))
        since = None
        if visited_at:
            then = () if hidden else tuple(json.loads(leaders_then))
            still = any(leader.embryo_id in then for leader in leaders)
            since = SinceVisit(
                at=_moment(visited_at),
                hours=hours_then,
                leaders_then=then,
                leader_changed=bool(then and leaders) and not still,
                new_alerts=new,
            )
        finished = ends_at <= self._now
        own = {
            "hidden": hidden,
            "leaders": leaders,
            "open_alerts": int(waiting),
            "since_visit": since,
        }
        ended = {"finished": finished, "overdue_at": None if finished else summary.overdue_at}
        return summary.model_copy(update=own | ended)

    def cycle(self, cycle_id: str) -> CycleDetail | None:
        summary, ranking = self.summary(cycle_id), self._index.ranking(cycle_id)
        if summary is None or ranking is None:
            return None
        query = "SELECT action FROM actions WHERE cycle_id = ? ORDER BY position"
        actions = [Action.model_validate_json(row[0]) for row in self._db.all(query, (cycle_id,))]
        noted = notes_of_patient(self._index, cycle_id)
        notes = {e.embryo_id: noted[e.embryo_id] for e in ranking.embryos if e.embryo_id in noted}
        own = [a.body for a in actions if a.who == self.user.name and isinstance(a.body, Choose)]
        if summary.hidden:
            by_well = sorted(ranking.embryos, key=lambda entry: (entry.dish_id, entry.well))
            ranking = ranking.model_copy(update={"embryos": tuple(map(_unscored, by_well))})
            for note in notes.values():
                note.override_reason = None
        choice = own[-1].embryo_ids if own else None
        return CycleDetail(
            summary=summary,
            ranking=ranking,
            notes=notes,
            development=development_views(ranking.embryos, authors_from(actions), self._pixel_size),
            own_choice=choice,
            actions=len(actions),
        )

    def recorded(self, cycle_id: str, embryo_id: str) -> Recorded:
        ((first, last),) = self._db.all(
            f"SELECT min(hours), max(hours) FROM scores WHERE {_IN_CYCLE}"
            " AND embryo_id = ? AND status != 'empty'",
            (cycle_id, embryo_id),
        )
        return None if first is None else (first, last)

    def visit(self, cycle_id: str) -> None:
        if summary := self.summary(cycle_id):
            leaders = json.dumps([leader.embryo_id for leader in summary.leaders])
            row = self.user.name, cycle_id, self._now, summary.hours, leaders
            self._db.run("REPLACE INTO visits VALUES (?, ?, ?, ?, ?)", row)

    def curves(self, cycle_id: str, after: int) -> dict[str, Any]:
        """Give `Curves` as plain data: checking thousands of rows again would triple the time."""
        sequence, hidden = self._index.progress("sequence"), self.hides(cycle_id)
        names = list(Curve.model_fields)
        columns = ", ".join("NULL" if hidden and name in _SCORES else name for name in names)
        rows = self._db.all(
            f"SELECT {columns} FROM scores WHERE {_IN_CYCLE} AND sequence > ?"
            " ORDER BY embryo_id, hours, run",
            (cycle_id, after),
        )
        embryos = []
        for embryo_id, own in groupby(rows, key=lambda row: row[0]):
            curve: dict[str, Any] = dict(zip(names, zip(*own, strict=True), strict=True))
            boxes = json.loads(f"[{','.join(curve['box'])}]")
            embryos.append(curve | {"embryo_id": embryo_id, "box": boxes})
        return {"sequence": sequence, "embryos": embryos}

    def rows(self, cycle_id: str) -> list[ScoreRow]:
        return self._rows(f"{_IN_CYCLE} ORDER BY hours, dish_id, run, well", (cycle_id,))

    def row(self, dish_id: str, well: int, run: int) -> ScoreRow | None:
        found = self._rows("dish_id = ? AND well = ? AND run = ?", (dish_id, well, run))
        return found[0] if found else None

    def rank_changes(self, cycle_id: str, offset: int, limit: int) -> Page[RankChange]:
        if self.hides(cycle_id):
            return Page(items=[], total=0)
        rows = self._db.all(
            "SELECT at, hours, cause, embryos FROM rank_changes WHERE cycle_id = ?"
            " ORDER BY newness DESC LIMIT ? OFFSET ?",
            (cycle_id, limit, offset),
        )
        items = [
            RankChange(at=_moment(at), hours=hours, cause=cause, embryos=json.loads(embryos))
            for at, hours, cause, embryos in rows
        ]
        total = self._db.one("SELECT count(*) FROM rank_changes WHERE cycle_id = ?", (cycle_id,))
        return Page(items=items, total=total)

    def to_warm(self, cycle_id: str) -> list[FrozenEmbryo]:
        frozen = []
        for (name,) in self._db.all(CYCLES_OF_PATIENT, (cycle_id,)):
            ranking, hidden = self._index.ranking(name), self.hides(name)
            for entry in ranking.embryos if ranking else ():
                if ranking and entry.marks.fate == "freeze":
                    shown = _unscored(entry) if hidden else entry
                    origin = {"cycle_id": name, "model": ranking.model, "basis": ranking.basis}
                    frozen.append(FrozenEmbryo(standing=shown, hidden=hidden, **origin))
        frozen.sort(
            key=lambda f: (f.standing.marks.apart, -(f.standing.viability or 0), f.standing.well)
        )
        # Finished cycles keep their model, and two models' scores have no common order.
        own = self._db.one("SELECT model FROM cycles WHERE cycle_id = ?", (cycle_id,))
        return sorted(frozen, key=lambda f: (f.model != own, f.model))

    def alerts(self, state: str, cycle_id: str | None, offset: int, limit: int) -> Page[AlertView]:
        conditions = [_ALERTS_THAT_ARE[state]]
        if cycle_id is not None:
            conditions.append(
                "alert_id IN (SELECT alert_id FROM scopes JOIN alert_scopes USING (scope)"
                " WHERE cycle_id = :cycle)"
            )
        if self.blind:
            subject = "substr(json_extract(alert, '$.subject'), 7)"
            conditions.append(f"(kind != 'ranking' OR {self._revealed(subject)})")
        where = " AND ".join(conditions)
        values = self._with(cycle=cycle_id, limit=limit, offset=offset)
        rows = self._db.all(
            "SELECT alert_id, alert, who, at FROM alerts"
            " LEFT JOIN acknowledgements USING (alert_id)"
            f" WHERE {where} ORDER BY raised_at DESC LIMIT :limit OFFSET :offset",
            values,
        )
        items = [
            AlertView(
                alert=(alert := Alert.model_validate_json(data)),
                cycle_ids=(cycles := self._index.cycles_of_alert(alert_id)),
                places=self._places(alert, cycles),
                acknowledged_by=who,
                acknowledged_at=_moment(at) if at else None,
            )
            for alert_id, data, who, at in rows
        ]
        return Page(
            items=items, total=self._db.one(f"SELECT count(*) FROM alerts WHERE {where}", values)
        )

    def audit(self, cycle_id: str | None, offset: int, limit: int) -> Page[Action]:
        conditions = ["1" if cycle_id is None else "cycle_id = :cycle"]
        if self.blind:
            # An entry holds the ranking that was on screen, and perhaps a colleague's choice.
            conditions.append(f"(cycle_id IS NULL OR {self._revealed('entry.cycle_id')})")
        source = f"FROM actions AS entry WHERE {' AND '.join(conditions)}"
        values = self._with(cycle=cycle_id, limit=limit, offset=offset)
        query = f"SELECT action {source} ORDER BY position DESC LIMIT :limit OFFSET :offset"
        items = [Action.model_validate_json(row[0]) for row in self._db.all(query, values)]
        return Page(items=items, total=self._db.one(f"SELECT count(*) {source}", values))

    def _pictured(self, leader: Leader) -> Leader:
        query = "SELECT image, box FROM scores WHERE dish_id = ? AND well = ? AND run = ?"
        for image, box in self._db.all(query, (leader.dish_id, leader.well, leader.run)):
            corners = json.loads(box)
            return leader.model_copy(update={"image": image, "box": corners and tuple(corners)})
        return leader

    def _places(self, alert: Alert, cycles: Sequence[str]) -> dict[str, Place]:
        names_embryos = alert.kind == "ranking" or alert.finding.moments
        ranking = self._index.ranking(cycles[0]) if cycles and names_embryos else None
        embryos = ranking.embryos if ranking else ()
        return {entry.embryo_id: Place(dish_id=entry.dish_id, well=entry.well) for entry in embryos}

    def _rows(self, where: str, values: Sequence[object]) -> list[ScoreRow]:
        rows, hides = [], cache(self.hides)
        for stored in self._db.all(
            f"SELECT {', '.join(ROW_COLUMNS)} FROM scores WHERE {where}", values
        ):
            fields = dict(zip(ROW_COLUMNS, stored, strict=True))
            fields |= {name: json.loads(fields[name]) for name in LIST_COLUMNS}
            rows.append(ScoreRow(**fields | (_SCORES if hides(fields["cycle_id"]) else {})))
        return rows

    def _revealed(self, cycle: str) -> str:
        return (
            f"EXISTS (SELECT 1 FROM actions AS choice WHERE choice.cycle_id = {cycle}"
            " AND choice.kind = 'choice' AND choice.who = coalesce(:chooser, choice.who))"
        )

    def _with(self, **values: object) -> dict[str, object]:
        return {"chooser": self._chooser, **values}


def _unscored(entry: Standing) -> Standing:
    seen = entry.development and without_judgements(entry.development)
    return entry.model_copy(
        update={**_SCORES, "tier": None, "record_effect": None, "development": seen}
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
