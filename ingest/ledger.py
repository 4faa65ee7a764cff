"""The gateway's memory of what it has accepted and what the broker has confirmed."""

import secrets
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from embryostream.schemas.changes import Change, ChangeBody
from embryostream.schemas.errors import InputError, UnavailableError
from embryostream.schemas.identifiers import FrameId

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS frames (
    dish TEXT, well INT, run INT, plane INT, digest TEXT, accepted INT,
    stamp TEXT,  -- The files' sizes and times; NULL until the broker confirms.
    PRIMARY KEY (dish, well, run, plane)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS changes (
    dish TEXT, kind TEXT, change TEXT, confirmed INT, PRIMARY KEY (dish, kind));
CREATE TABLE IF NOT EXISTS state (one INT PRIMARY KEY, id_key BLOB, last_order INT);
PRAGMA user_version = {FORMAT};
"""
_FRAME = "dish = ? AND well = ? AND run = ? AND plane = ?"


class Ledger:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._clock = clock
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(f"{path}: written by a newer release. Upgrade embryostream.")
            self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"{path}: cannot open the gateway's ledger ({error}). Check --data-dir, or delete "
                "the file to send everything again."
            ) from None
        with self._transaction():
            initial = secrets.token_bytes(32)
            self._db.execute("INSERT OR IGNORE INTO state VALUES (1, ?, 0)", (initial,))
        self.id_key: bytes = self._db.execute("SELECT id_key FROM state").fetchone()[0]

    def stamps(self) -> dict[FrameId, str]:
        rows = self._db.execute("SELECT dish, well, run, plane, stamp FROM frames WHERE stamp > ''")
        return {FrameId(*row[:4]): row[4] for row in rows}

    def accept_frames(self, frames: Sequence[tuple[FrameId, str]]) -> list[int | None]:
        """Give each frame and digest its order, or None if those bytes are confirmed already."""
        orders: list[int | None] = []
        with self._transaction():
            for frame, digest in frames:
                query = f"SELECT accepted, stamp FROM frames WHERE {_FRAME} AND digest = ?"
                if known := self._db.execute(query, (*frame, digest)).fetchone():
                    orders.append(None if known[1] else known[0])
                else:
                    orders.append(self._next_order())
                    row = (*frame, digest, orders[-1])
                    self._db.execute("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
        return orders

    def confirm_frames(self, stamps: Iterable[tuple[FrameId, str]]) -> None:
        with self._transaction():
            rows = [(stamp, *frame) for frame, stamp in stamps]
            self._db.executemany(f"UPDATE frames SET stamp = ? WHERE {_FRAME}", rows)

    def last_change(self, dish_id: str, kind: str) -> ChangeBody | None:
        query = "SELECT change FROM changes WHERE dish = ? AND kind = ?"
        row = self._db.execute(query, (dish_id, kind)).fetchone()
        return Change.model_validate_json(row[0]).body if row else None

    def accept_change(self, dish_id: str, body: ChangeBody) -> None:
        with self._transaction():
            change = Change(order=self._next_order(), author="source", dish_id=dish_id, body=body)
            row = dish_id, body.kind, change.model_dump_json()
            self._db.execute("REPLACE INTO changes VALUES (?, ?, ?, 0)", row)

    def unconfirmed_changes(self) -> list[Change]:
        rows = self._db.execute("SELECT change FROM changes WHERE NOT confirmed ORDER BY rowid")
        return [Change.model_validate_json(row[0]) for row in rows]

    def confirm_change(self, change: Change) -> None:
        with self._transaction():
            query = "UPDATE changes SET confirmed = 1 WHERE dish = ? AND kind = ?"
            self._db.execute(query, (change.dish_id, change.body.kind))

    def _next_order(self) -> int:
        # The clock orders two gateways; the stored value guards against a clock set back.
        query = "UPDATE state SET last_order = max(last_order + 1, ?) RETURNING last_order"
        return int(self._db.execute(query, (int(self._clock() * 1e9),)).fetchall()[0][0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.OperationalError as error:
            raise UnavailableError(f"the gateway's ledger: {error}") from error
