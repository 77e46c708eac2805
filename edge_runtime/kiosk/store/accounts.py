"""Staff, their passwords and their sessions. There is no account until someone adds one."""

import hashlib
import re
import secrets
import sqlite3
import threading
from dataclasses import dataclass
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.store import audit
from edge_runtime.kiosk.store.database import Store

MIN_PASSWORD, MAX_PASSWORD = 12, 1000
IDLE_SECONDS = 15 * 60
SESSION_SECONDS = 12 * 3600
_TOUCH_SECONDS = 30
_NAME = re.compile(r"\w[\w.@-]{0,39}")
_HASHER = PasswordHasher()
_ONE_HASH_AT_A_TIME = threading.Lock()  # Each takes 64 MB.


@dataclass(frozen=True)
class User:
    name: str
    role: str
    blind: bool


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise EdgeDermError(f"'{name}': a name is up to 40 letters, digits and . _ - @")
    return name.casefold()


def digest(token: str) -> str:
    """Tokens are stored as digests, so that a backup opens no session."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def add_user(store: Store, name: str, role: str, password: str) -> None:
    name, hashed = checked_name(name), _hashed(password)
    with store.writing() as db:
        query = "INSERT OR IGNORE INTO users (name, role, password) VALUES (?, ?, ?)"
        if not db.execute(query, (name, role, hashed)).rowcount:
            raise EdgeDermError(f"{name}: there is already a user of that name")
        audit.add(store, db, audit.CONSOLE, "add_user", name)


def set_password(store: Store, name: str, password: str) -> None:
    name, hashed = name.casefold(), _hashed(password)
    with store.writing() as db:
        _one_user(name, db.execute("UPDATE users SET password = ? WHERE name = ?", (hashed, name)))
        db.execute("DELETE FROM sessions WHERE name = ?", (name,))
        audit.add(store, db, audit.CONSOLE, "set_password", name)


def remove_user(store: Store, name: str) -> None:
    name = name.casefold()
    with store.writing() as db:
        _one_user(name, db.execute("DELETE FROM users WHERE name = ?", (name,)))
        audit.add(store, db, audit.CONSOLE, "remove_user", name)


def set_blind(store: Store, name: str, blind: bool) -> None:
    with store.writing() as db:
        db.execute("UPDATE users SET blind = ? WHERE name = ?", (blind, name))
        audit.add(store, db, name, "blind_on" if blind else "blind_off")


def users(store: Store) -> list[User]:
    with store.reading() as db:
        return [_user(row) for row in db.execute("SELECT * FROM users ORDER BY name")]


def log_in(store: Store, name: str, password: str) -> str:
    """A new session's token."""
    name = name.strip().casefold()
    with store.reading() as db:
        row = db.execute("SELECT password FROM users WHERE name = ?", (name,)).fetchone()
    try:
        with _ONE_HASH_AT_A_TIME:  # An unknown name takes as long as a known one.
            _HASHER.verify(row["password"] if row else _decoy(), password)
    except VerificationError:
        # What was typed as an unknown name may be a password.
        audit.record(store, name if row else "(unknown)", "login_failed")
        raise RefusedError(401, "wrong_login") from None
    token, now = secrets.token_urlsafe(32), store.clock.now()
    with store.writing() as db:
        db.execute("DELETE FROM sessions WHERE seen < ?", (now - IDLE_SECONDS,))
        query = "INSERT INTO sessions (token, started, seen, name) VALUES (?, ?, ?, ?)"
        db.execute(query, (digest(token), now, now, name))
        audit.add(store, db, name, "login")
    return token


def user_for(store: Store, token: str, touch: bool = True, for_intake: bool = False) -> User | None:
    """Whose session this is. With `touch`, the request counts as activity."""
    query = "SELECT * FROM sessions JOIN users USING (name) WHERE token = ? AND intake_only <= ?"
    with store.reading() as db:
        row = db.execute(query, (digest(token), for_intake)).fetchone()
    now = store.clock.now()
    if not row or abs(now - row["seen"]) > IDLE_SECONDS or now - row["started"] > SESSION_SECONDS:
        return None
    if touch and now - row["seen"] > _TOUCH_SECONDS:
        with store.writing() as db:
            db.execute("UPDATE sessions SET seen = ? WHERE token = ?", (now, row["token"]))
    return _user(row)


def hand_over(store: Store, token: str) -> None:
    """The screen is now a patient's, so the session may hand in cases and do nothing else."""
    with store.writing() as db:
        db.execute("UPDATE sessions SET intake_only = 1 WHERE token = ?", (digest(token),))


def log_out(store: Store, token: str, name: str) -> None:
    with store.writing() as db:
        db.execute("DELETE FROM sessions WHERE token = ?", (digest(token),))
        audit.add(store, db, name, "logout")


def _hashed(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD or not password.isprintable():
        raise EdgeDermError(
            f"a password is from {MIN_PASSWORD} to {MAX_PASSWORD} characters of text"
        )
    return _HASHER.hash(password)


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_bytes())


def _user(row: sqlite3.Row) -> User:
    return User(row["name"], row["role"], bool(row["blind"]))


def _one_user(name: str, change: sqlite3.Cursor) -> None:
    if not change.rowcount:
        raise EdgeDermError(f"{name}: no such user")
