"""Backup and restore, beside a running server."""

import errno
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.store import audit, cases, schema
from edge_runtime.kiosk.store.database import FILE_NAME, Store, sync_folder


def back_up(store: Store, path: Path) -> int:
    """Write the store as it is at one instant to one file. Gives the number of cases."""
    store.check_output(path)
    if path.exists() and path.stat().st_size and not _is_backup_of(store, path):
        raise EdgeDermError(
            f"{path}: not replaced, as it is no backup of {store.folder}; "
            "check --store, or give another name"
        )
    with suppress(RefusedError):  # A full disk is when a backup matters most.
        audit.record(store, audit.CONSOLE, "backup")
    # SQLite needs a name. A killed backup leaves this one in plain sight, and the next removes it.
    target = path.resolve()
    unfinished = target.with_name(f"{target.name}.unfinished")
    unfinished.unlink(missing_ok=True)
    unfinished.touch(0o600, exist_ok=False)
    with unfinished.open("rb+") as file:
        try:
            count = _copy(store, unfinished)
            os.fsync(file.fileno())
        except BaseException as error:
            unfinished.unlink(missing_ok=True)
            if isinstance(error, sqlite3.OperationalError):
                raise OSError(errno.EIO, str(error), str(path)) from error
            raise
        if not os.path.samestat(os.fstat(file.fileno()), unfinished.stat()):
            raise EdgeDermError(f"{path}: another backup is being written there")
    unfinished.replace(target)
    sync_folder(target.parent)
    return count


def _copy(store: Store, path: Path) -> int:
    with closing(sqlite3.connect(path, isolation_level=None)) as copy:
        copy.execute("PRAGMA journal_mode = OFF")
        with store.reading() as db:
            count = db.execute("SELECT count(*) FROM cases").fetchone()[0]
            try:
                db.backup(copy)
            except sqlite3.OperationalError as error:  # Not the store's disk, but the other one.
                raise OSError(errno.EIO, str(error), str(path)) from error
        copy.execute("PRAGMA journal_mode = OFF")
        copy.execute("DELETE FROM sessions")
    return int(count)


def _is_backup_of(store: Store, path: Path) -> bool:
    """A store is known by its first audit entry, which one restored from it also has."""
    try:
        with closing(_opened(path)) as backup:
            first = backup.execute("SELECT * FROM audit ORDER BY rowid").fetchone()
    except sqlite3.DatabaseError:
        return False
    query = "SELECT 1 FROM audit WHERE (at, actor, event, subject) = (?, ?, ?, ?)"
    with store.reading() as db:
        return first is None or db.execute(query, first).fetchone() is not None


def _opened(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def restore(store: Store, path: Path) -> int:
    """Add what the backup has and the store lacks. Gives the number of cases brought back.

    Nothing newer is lost, and each case is one short transaction, so intake goes on meanwhile.
    """
    with store.scratch() as scratch:
        _checked_copy(path, scratch / FILE_NAME)
        # Opening the copy brings a backup from an earlier release up to date.
        with closing(Store(scratch)) as backup, backup.reading() as source:
            rows = source.execute("SELECT * FROM cases ORDER BY arrival")
            restored = sum(_restore_case(store, source, row) for row in rows)
            with store.writing() as db:
                # A store that has its own staff does not get back those who were removed.
                if not db.execute("SELECT 1 FROM users").fetchone():
                    for table in ("users", "devices"):
                        for row in source.execute(f"SELECT * FROM {table}"):
                            _insert(db, table, dict(row), "OR IGNORE")
            _restore_audit(store, source)
    audit.record(store, audit.CONSOLE, "restore")
    return restored


def _checked_copy(path: Path, target: Path) -> None:
    path.open("rb").close()  # For the plain reason, if it is missing or unreadable.
    target.touch(0o600)
    try:
        with (
            closing(_opened(path)) as source,
            closing(sqlite3.connect(target)) as copy,
        ):
            if source.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                raise EdgeDermError(f"{path}: not a kiosk backup")
            if schema.version_of(source) > len(schema.MIGRATIONS):
                raise EdgeDermError(f"{path}: this backup needs a newer edge-derm")
            source.backup(copy)
            if copy.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                raise EdgeDermError(f"{path}: the backup is damaged")
    except sqlite3.DatabaseError as error:
        raise EdgeDermError(f"{path}: the backup cannot be read ({error})") from error


def _restore_case(store: Store, source: sqlite3.Connection, row: sqlite3.Row) -> bool:
    saved, values = cases.from_row(source, row), dict(row)
    with store.writing() as db:
        if present := db.execute(
            "SELECT * FROM cases WHERE number = ?", (saved.number,)
        ).fetchone():
            live = cases.from_row(db, present)
            is_earlier_state = live.answers == saved.answers[: len(live.answers)]
            if not (live.uuid == saved.uuid and live.version < saved.version and is_earlier_state):
                return False
            db.execute("DELETE FROM cases WHERE number = ?", (saved.number,))
        while db.execute("SELECT 1 FROM cases WHERE arrival = :arrival", values).fetchone():
            values["arrival"] += 1
        _insert(db, "cases", values)
        for table in schema.CASE_PARTS:
            for part in source.execute(f"SELECT * FROM {table} WHERE number = ?", (saved.number,)):
                _insert(db, table, dict(part))
    return True


def _restore_audit(store: Store, source: sqlite3.Connection) -> None:
    with store.reading() as db:
        known = {hash(tuple(row)) for row in db.execute("SELECT * FROM audit")}
    trail = source.execute("SELECT * FROM audit ORDER BY rowid")
    while batch := trail.fetchmany(5000):
        with store.writing() as db:
            for row in batch:
                if hash(tuple(row)) not in known:
                    _insert(db, "audit", dict(row))


def _insert(db: sqlite3.Connection, table: str, row: dict[str, object], how: str = "") -> None:
    db.execute(f"INSERT {how} INTO {table} VALUES ({', '.join('?' * len(row))})", [*row.values()])
