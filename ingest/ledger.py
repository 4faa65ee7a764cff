"""The gateway's memory of what it has accepted and what the broker has confirmed."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from embryostream.schemas.changes import Change, ChangeBody
from embryostream.schemas.identifiers import FrameId
from embryostream.storage.database import Database
from embryostream.storage.outbox import Clock

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS frames (
    dish TEXT, well INT, run INT, plane INT, digest TEXT, accepted INT,
    stamp TEXT,  -- The files' sizes and times; NULL until the broker confirms.
    PRIMARY KEY (dish, well, run, plane)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS dishes (dish TEXT PRIMARY KEY, last_accepted INT);
CREATE TABLE IF NOT EXISTS changes (
    dish TEXT, kind TEXT, change TEXT, confirmed INT, PRIMARY KEY (dish, kind));
CREATE TABLE IF NOT EXISTS state (one INT PRIMARY KEY, name TEXT, id_key BLOB, last_order INT);
"""
_FRAME = "dish = ? AND well = ? AND run = ? AND plane = ?"


class Ledger:
    def __init__(self, path: Path, clock: Clock) -> None:
        self._clock = clock
        self._db = Database(path, _SCHEMA, FORMAT)
        initial = secrets.token_hex(4), secrets.token_bytes(32)
        self._db.run("INSERT OR IGNORE INTO state VALUES (1, ?, ?, 0)", initial)
        self.name: str = self._db.one("SELECT name FROM state")
        self.id_key: bytes = self._db.one("SELECT id_key FROM state")

    def stamps(self) -> dict[FrameId, str]:
        rows = self._db.all("SELECT dish, well, run, plane, stamp FROM frames WHERE stamp > ''")
        return {FrameId(*row[:4]): row[4] for row in rows}

    def accept_frames(self, frames: Sequence[tuple[FrameId, str]]) -> list[int | None]:
        """Give each frame and digest its order, or None if those bytes are confirmed already."""
        orders: list[int | None] = []
        query = f"SELECT accepted, stamp FROM frames WHERE {_FRAME} AND digest = ?"
        with self._db.writing() as db:
            for frame, digest in frames:
                if known := db.execute(query, (*frame, digest)).fetchone():
                    orders.append(None if known[1] else known[0])
                else:
                    orders.append(order := self._next_order())
                    row = (*frame, digest, order)
                    db.execute("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
                    db.execute("REPLACE INTO dishes VALUES (?, ?)", (frame.dish_id, order))
        return orders

    def confirm_frames(self, stamps: Iterable[tuple[FrameId, str]]) -> None:
        with self._db.writing() as db:
            rows = [(stamp, *frame) for frame, stamp in stamps]
            db.executemany(f"UPDATE frames SET stamp = ? WHERE {_FRAME}", rows)

    def last_frames(self, since: datetime) -> dict[str, datetime]:
        query = "SELECT dish, last_accepted FROM dishes WHERE last_accepted > ?"
        rows = self._db.all(query, (since.timestamp() * 1e9,))
        return {dish: datetime.fromtimestamp(order / 1e9, UTC) for dish, order in rows}

    def last_change(self, dish_id: str, kind: str) -> ChangeBody | None:
        data = self._db.one(
            "SELECT change FROM changes WHERE dish = ? AND kind = ?", (dish_id, kind)
        )
        return Change.model_validate_json(data).body if data else None

    def accept_change(self, dish_id: str, body: ChangeBody) -> None:
        with self._db.writing() as db:
            change = Change(order=self._next_order(), author="source", dish_id=dish_id, body=body)
            row = dish_id, body.kind, change.model_dump_json()
            db.execute("REPLACE INTO changes VALUES (?, ?, ?, 0)", row)

    def unconfirmed_changes(self) -> list[Change]:
        rows = self._db.all("SELECT change FROM changes WHERE NOT confirmed ORDER BY rowid")
        return [Change.model_validate_json(row[0]) for row in rows]

    def confirm_change(self, change: Change) -> None:
        statement = "UPDATE changes SET confirmed = 1 WHERE dish = ? AND kind = ?"
        self._db.run(statement, (change.dish_id, change.body.kind))

    def _next_order(self) -> int:
        # The clock orders two gateways; the stored value guards against a clock set back.
        query = "UPDATE state SET last_order = max(last_order + 1, ?) RETURNING last_order"
        return int(self._db.one(query, (int(self._clock() * 1e9),)))
