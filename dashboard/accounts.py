"""Who may log in. Unlike the index, this file cannot be rebuilt, so back it up."""

import hashlib
import re
import secrets
import threading
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Frozen
from embryostream.storage.database import Database
from embryostream.storage.outbox import Clock

FORMAT = 1
FILE = "accounts.sqlite"
SESSION_SECONDS = 12 * 3600
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256

UserRole = Literal["viewer", "embryologist", "admin"]
ROLES: tuple[UserRole, ...] = "viewer", "embryologist", "admin"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, role TEXT, password TEXT, enabled INT);
-- Only a secret's hash is kept. A session has an end; an API token has a label.
CREATE TABLE IF NOT EXISTS secrets (
    digest TEXT PRIMARY KEY, name TEXT, made_at REAL, ends_at REAL, label TEXT);
"""
_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(2)
"""Each hash takes 64 MB, so a flood of logins must queue."""


class User(Frozen):
    name: str
    role: UserRole
    enabled: bool = True

    def may(self, role: UserRole) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


class Token(NamedTuple):
    id: str
    label: str
    made_at: float


class Accounts:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self._db = Database(folder / FILE, _SCHEMA, FORMAT)
        self._clock = clock

    def users(self) -> list[User]:
        rows = self._db.all("SELECT name, role, enabled FROM users ORDER BY name")
        return [User(name=name, role=role, enabled=enabled) for name, role, enabled in rows]

    def add(self, name: str, role: UserRole, password: str) -> User:
        name = name.casefold()
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise InputError("A user's name is 1 to 64 letters, digits and . _ @ -")
        row = name, role, _hashed(password)
        if not self._db.run("INSERT OR IGNORE INTO users VALUES (?, ?, ?, 1)", row):
            raise InputError(f"There is already a user {name}. Choose another name.")
        return User(name=name, role=role)

    def change(
        self,
        name: str,
        role: UserRole | None = None,
        enabled: bool | None = None,
        password: str | None = None,
    ) -> None:
        """Users are disabled and never deleted, so a name in the audit trail means one person."""
        name, hashed = name.casefold(), None if password is None else _hashed(password)
        admins = "SELECT count(*) FROM users WHERE role = 'admin' AND enabled"
        with self._db.writing() as db:
            had_admin = self._db.one(admins)
            found = db.execute(
                "UPDATE users SET role = coalesce(?, role), enabled = coalesce(?, enabled),"
                " password = coalesce(?, password) WHERE name = ?",
                (role, enabled, hashed, name),
            ).rowcount
            if not found:
                raise InputError(f"There is no user {name}.")
            if had_admin and not self._db.one(admins):
                raise InputError("That would leave no admin. Make another first.")
            if hashed or enabled is False:
                db.execute("DELETE FROM secrets WHERE name = ?", (name,))

    def verify(self, name: str, password: str) -> bool:
        stored = self._db.one("SELECT password FROM users WHERE name = ? AND enabled", (name,))
        try:
            # An unknown name costs the same time as a known one.
            with _HASHING:
                return _HASHER.verify(stored or _decoy(), password)
        except VerificationError:
            return False

    def issue(self, name: str, label: str | None = None) -> str:
        """Make a session's secret or, with a label, an API token."""
        secret, now = secrets.token_urlsafe(32), self._clock()
        row = _digest(secret), name, now, None if label else now + SESSION_SECONDS, label
        with self._db.writing() as db:
            db.execute("DELETE FROM secrets WHERE ends_at < ?", (now,))
            db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?, ?)", row)
        return secret

    def holder(self, secret: str) -> User | None:
        rows = self._db.all(
            "SELECT name, role FROM secrets JOIN users USING (name)"
            " WHERE digest = ? AND enabled AND (ends_at IS NULL OR ends_at > ?)",
            (_digest(secret), self._clock()),
        )
        return User(name=rows[0][0], role=rows[0][1]) if rows else None

    def end(self, secret: str) -> None:
        self._db.run("DELETE FROM secrets WHERE digest = ?", (_digest(secret),))

    def tokens(self, name: str) -> list[Token]:
        query = (
            "SELECT substr(digest, 1, 16), label, made_at FROM secrets"
            " WHERE name = ? AND label > ''"
        )
        return [Token(*row) for row in self._db.all(query, (name,))]

    def revoke(self, name: str, token_id: str) -> bool:
        statement = "DELETE FROM secrets WHERE name = ? AND substr(digest, 1, 16) = ?"
        return bool(self._db.run(statement, (name, token_id)))


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    with _HASHING:
        return _HASHER.hash(password)


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex())


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
