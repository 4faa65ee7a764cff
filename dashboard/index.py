"""The dashboard's SQLite index of results, alerts and actions. The archive can rebuild it."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from embryostream.dashboard.actions import Acknowledge, Action, Retry, SetBlind
from embryostream.dashboard.summaries import ends_at, summarise
from embryostream.schemas.messages import Alert, DeadLetter, Heartbeat, Message, Ranking, ScoreRow
from embryostream.storage.archive import Archive
from embryostream.storage.database import Database
from embryostream.storage.frame_table import digest_of
from embryostream.storage.keys import sortable
from embryostream.storage.outbox import Clock
from embryostream.storage.tombstones import Erased

FORMAT = 2
"""Part of the file's name, so that an index of another format is left alone and one is rebuilt."""
ROW_COLUMNS = [name for name in ScoreRow.model_fields if name != "version"]
LIST_COLUMNS = {"box", "record_fields", "revision"}

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS scores (
    {", ".join(ROW_COLUMNS)}, newness TEXT, sequence INT,
    PRIMARY KEY (dish_id, well, run)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS cycles (
    cycle_id TEXT PRIMARY KEY, hours REAL, ends_at REAL, last_frame_at REAL,
    model TEXT, basis TEXT, patient_key TEXT, names TEXT, summary TEXT);
CREATE INDEX IF NOT EXISTS cycles_in_order ON cycles (
    ends_at, last_frame_at DESC, cycle_id, model, basis, names);
CREATE INDEX IF NOT EXISTS cycles_by_model ON cycles (model);
CREATE INDEX IF NOT EXISTS cycles_by_patient ON cycles (patient_key);
CREATE TABLE IF NOT EXISTS rankings (cycle_id TEXT PRIMARY KEY, ranking TEXT);
CREATE TABLE IF NOT EXISTS rank_changes (
    cycle_id TEXT, newness TEXT, at REAL, hours REAL, cause TEXT, embryos TEXT,
    PRIMARY KEY (cycle_id, newness)) WITHOUT ROWID;
-- A scope is `cycle:NAME` or `dish:NAME`, so that an alert follows a dish that moves.
CREATE TABLE IF NOT EXISTS scopes (scope TEXT, cycle_id TEXT, PRIMARY KEY (scope, cycle_id));
CREATE INDEX IF NOT EXISTS scopes_by_cycle ON scopes (cycle_id);
CREATE TABLE IF NOT EXISTS alerts (
    alert_id TEXT PRIMARY KEY, kind TEXT, raised_at REAL, resolved INT, alert TEXT);
CREATE INDEX IF NOT EXISTS alerts_by_state ON alerts (resolved, raised_at);
CREATE INDEX IF NOT EXISTS alerts_by_time ON alerts (raised_at);
CREATE TABLE IF NOT EXISTS alert_scopes (
    scope TEXT, alert_id TEXT, PRIMARY KEY (scope, alert_id));
CREATE INDEX IF NOT EXISTS scopes_by_alert ON alert_scopes (alert_id);
CREATE TABLE IF NOT EXISTS acknowledgements (alert_id TEXT PRIMARY KEY, who TEXT, at REAL);
CREATE TABLE IF NOT EXISTS deliveries (
    alert_id TEXT, channel TEXT, PRIMARY KEY (alert_id, channel));
CREATE TABLE IF NOT EXISTS actions (
    position INT PRIMARY KEY, id TEXT UNIQUE, name TEXT, cycle_id TEXT, who TEXT, kind TEXT,
    action TEXT, forwarded INT);
CREATE INDEX IF NOT EXISTS actions_by_cycle ON actions (cycle_id, kind, who);
CREATE INDEX IF NOT EXISTS actions_unforwarded ON actions (position) WHERE NOT forwarded;
CREATE TABLE IF NOT EXISTS blind_users (who TEXT PRIMARY KEY, position INT, blind INT);
CREATE TABLE IF NOT EXISTS refusals (id TEXT PRIMARY KEY, refused_at REAL, letter TEXT);
CREATE TABLE IF NOT EXISTS retries (id TEXT PRIMARY KEY, at REAL);
CREATE TABLE IF NOT EXISTS gateways (
    gateway TEXT PRIMARY KEY, sent_at REAL, heard_at REAL, beat TEXT);
CREATE TABLE IF NOT EXISTS visits (
    who TEXT, cycle_id TEXT, at REAL, hours REAL, leaders TEXT, PRIMARY KEY (who, cycle_id));
CREATE TABLE IF NOT EXISTS progress (name TEXT PRIMARY KEY, value INT);
INSERT OR IGNORE INTO progress VALUES ('sequence', 0);
"""
_PUT_ROW = f"""
INSERT INTO scores VALUES ({", ".join("?" * (len(ROW_COLUMNS) + 2))})
ON CONFLICT DO UPDATE SET
    {", ".join(f"{name} = excluded.{name}" for name in (*ROW_COLUMNS, "newness", "sequence"))}
WHERE excluded.newness > newness"""

Changed = tuple[str, str | None]
"""What changed (`cycle`, `alerts`, `refusals` or `instruments`) and in which cycle."""


def index_file(archive: Archive) -> str:
    """One index per archive: that of another would show another lab's scores."""
    return f"index-{FORMAT}-{archive.identity()}.sqlite"


class Index:
    """A publisher whose readers are browsers. It keeps the highest revision of everything."""

    def __init__(self, path: Path, clock: Clock, on_change: Callable[[set[Changed]], None]) -> None:
        self.db = Database(path, _SCHEMA, FORMAT)
        self._clock, self.tell = clock, on_change
        self.erased = Erased()

    def publish(
        self,
        messages: Sequence[Message],
        progress: Mapping[str, int] | None = None,
        at: datetime | None = None,
    ) -> None:
        """Take messages in and, in the same transaction, note how far their source is read."""
        changed: set[Changed] = set()
        now = at.timestamp() if at else self._clock()
        with self.db.writing() as db:
            messages = self.erased.rest_of(messages)
            changed |= self._put_rows(db, [m for m in messages if isinstance(m, ScoreRow)])
            for message in messages:
                if isinstance(message, Ranking):
                    changed |= self.put_ranking(db, message, now)
                elif isinstance(message, Alert):
                    changed |= self._put_alert(db, message)
                elif isinstance(message, DeadLetter):
                    changed |= _put_refusal(db, message)
                elif isinstance(message, Heartbeat):
                    changed |= _put_heartbeat(db, message, now)
            db.executemany("REPLACE INTO progress VALUES (?, ?)", (progress or {}).items())
        self.tell(changed)

    def progress(self, name: str) -> int | None:
        value: int | None = self.db.one("SELECT value FROM progress WHERE name = ?", (name,))
        return value

    def forget_results(self) -> None:
        """For when the archive has gone back in time, and revisions with it."""
        with self.db.writing() as db:
            for table in ("scores", "cycles", "rankings", "rank_changes", "scopes"):
                db.execute(f"DELETE FROM {table}")
            db.execute("DELETE FROM progress WHERE name NOT IN ('sequence', 'tombstones')")

    def put_action(self, name: str, action: Action, forwarded: bool) -> None:
        body, at = action.body, action.at.timestamp()
        changed: set[Changed] = {("cycle", action.cycle_id)} if action.cycle_id else set()
        with self.db.writing() as db:
            row = action.order, str(action.id), name, action.cycle_id, action.who, body.kind
            statement = "INSERT OR IGNORE INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            db.execute(statement, (*row, action.model_dump_json(), forwarded))
            if isinstance(body, Acknowledge):
                statement = "INSERT OR IGNORE INTO acknowledgements VALUES (?, ?, ?)"
                db.execute(statement, (body.alert_id, action.who, at))
                changed |= self._touched_by(body.alert_id)
            elif isinstance(body, Retry):
                db.execute("REPLACE INTO retries VALUES (?, ?)", (body.refusal_id, at))
                changed.add(("refusals", None))
            elif isinstance(body, SetBlind):
                db.execute(
                    "INSERT INTO blind_users VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
                    " SET position = ?2, blind = ?3 WHERE ?2 > position",
                    (action.who, action.order, body.blind),
                )
        self.tell(changed)

    def ranking(self, cycle_id: str) -> Ranking | None:
        data = self.db.one("SELECT ranking FROM rankings WHERE cycle_id = ?", (cycle_id,))
        return Ranking.model_validate_json(data) if data else None

    def rankings_in_culture(self) -> list[Ranking]:
        query = "SELECT ranking FROM cycles JOIN rankings USING (cycle_id) WHERE ends_at > ?"
        return [Ranking.model_validate_json(row[0]) for row in self.db.all(query, (self._clock(),))]

    def cycles_of_alert(self, alert_id: str) -> list[str]:
        query = (
            "SELECT DISTINCT cycle_id FROM alert_scopes JOIN scopes USING (scope)"
            " WHERE alert_id = ?"
        )
        return [row[0] for row in self.db.all(query, (alert_id,))]

    def _put_rows(self, db: sqlite3.Connection, rows: Sequence[ScoreRow]) -> set[Changed]:
        if not rows:
            return set()
        sequence = self.db.one(
            "UPDATE progress SET value = value + 1 WHERE name = 'sequence' RETURNING value"
        )
        db.executemany(_PUT_ROW, ((*_columns(r), sortable(r.revision), sequence) for r in rows))
        return {("cycle", row.cycle_id) for row in rows}

    def put_ranking(self, db: sqlite3.Connection, ranking: Ranking, now: float) -> set[Changed]:
        cycle_id, newness = ranking.cycle_id, sortable(ranking.revision)
        before = self.ranking(cycle_id)
        if before and before.revision > ranking.revision:
            return set()
        order = _order(ranking)
        # Every score changes with the model, even if the order does not.
        switched = before and before.model != ranking.model and _order(before)
        if switched or order != (_order(before) if before else []):
            same_changes = before is None or before.revision[:2] == ranking.revision[:2]
            cause = "model" if switched else "frames" if same_changes else "correction"
            row = cycle_id, newness, now, ranking.hours, cause, json.dumps(order)
            db.execute("REPLACE INTO rank_changes VALUES (?, ?, ?, ?, ?, ?)", row)
        db.execute("REPLACE INTO rankings VALUES (?, ?)", (cycle_id, ranking.model_dump_json()))

        dishes = [dish.dish_id for dish in ranking.dishes]
        db.execute("DELETE FROM scopes WHERE cycle_id = ?", (cycle_id,))
        scopes = [f"cycle:{cycle_id}", *(f"dish:{dish_id}" for dish_id in dishes)]
        db.executemany("INSERT INTO scopes VALUES (?, ?)", [(scope, cycle_id) for scope in scopes])
        db.execute("DELETE FROM cycles WHERE cycle_id = ?", (cycle_id,))
        if dishes:
            summary = summarise(ranking)
            db.execute(
                "INSERT INTO cycles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    cycle_id,
                    ranking.hours,
                    ends_at(ranking, now),
                    summary.last_frame_at.timestamp() if summary.last_frame_at else now,
                    ranking.model,
                    ranking.basis,
                    next(filter(None, (dish.record.patient_key for dish in ranking.dishes)), None),
                    "\n".join([cycle_id, *dishes]).casefold(),
                    summary.model_dump_json(),
                ),
            )
        return {("cycle", cycle_id)}

    def _put_alert(self, db: sqlite3.Connection, alert: Alert) -> set[Changed]:
        row = alert.id, alert.kind, alert.raised_at.timestamp(), bool(alert.resolved_at)
        news = db.execute(
            "INSERT INTO alerts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
            " SET resolved = ?4, alert = ?5 WHERE ?4 > resolved",
            (*row, alert.model_dump_json()),
        ).rowcount
        wide = alert.subject.startswith(("instrument:", "gateway:"))
        scopes = [f"dish:{dish}" for dish in alert.finding.concerns] if wide else [alert.subject]
        db.executemany(
            "INSERT OR IGNORE INTO alert_scopes VALUES (?, ?)", [(s, alert.id) for s in scopes]
        )
        return self._touched_by(alert.id) if news else set()

    def _touched_by(self, alert_id: str) -> set[Changed]:
        return {("alerts", None), *(("cycle", name) for name in self.cycles_of_alert(alert_id))}


def _columns(row: ScoreRow) -> Iterable[object]:
    values = vars(row)
    return (
        json.dumps(values[name]) if name in LIST_COLUMNS else values[name] for name in ROW_COLUMNS
    )


def _order(ranking: Ranking) -> list[str]:
    return [entry.embryo_id for entry in ranking.embryos if entry.rank]


def _put_refusal(db: sqlite3.Connection, letter: DeadLetter) -> set[Changed]:
    same_fault = digest_of(f"{letter.refused_by} {letter.reference} {letter.cause}".encode())
    db.execute(
        "INSERT INTO refusals VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
        " SET refused_at = ?2, letter = ?3 WHERE ?2 > refused_at",
        (same_fault, letter.refused_at.timestamp(), letter.model_dump_json()),
    )
    return {("refusals", None)}


def _put_heartbeat(db: sqlite3.Connection, beat: Heartbeat, now: float) -> set[Changed]:
    db.execute(
        "INSERT INTO gateways VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
        " SET sent_at = ?2, heard_at = ?3, beat = ?4",
        (beat.gateway, beat.sent_at.timestamp(), now, beat.model_dump_json()),
    )
    return {("instruments", None)}
