"""Connections and transactions. When `writing` ends without an error, the change is on the disk."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.clock import Clock
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.store import reserve, schema

FILE_NAME = "kiosk.db"
RESERVE_BYTES = 50_000_000
"""Intake stops short of a full disk, so that staff can still log in, answer and delete."""
_SCRATCH = ".kiosk-scratch-"
_BUSY_SECONDS = 20
_IDLE_CONNECTIONS = 4
_WAL_BYTES = 16_000_000


class Store:
    """Threads may share it, and other processes may have it open too."""

    def __init__(self, folder: Path, create: bool = True) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self._idle: list[sqlite3.Connection] = []
        self._writer = threading.Lock()
        self._has_remains = False
        if not self.path.exists():
            if not create:
                raise EdgeDermError(f"{folder}: no kiosk store is here; check --store")
            _create(self.path)
        reserve.release_if_needed(folder)
        try:
            last_known = self._prepare()
        except sqlite3.DatabaseError as error:
            raise EdgeDermError(
                f"{self.path}: the store cannot be opened ({error}); "
                "if it is damaged, restore a backup into a new --store"
            ) from error
        self.clock = Clock(last_known)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One consistent view, which holds up no writer."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        reserve.release_if_needed(self.folder)
        # SQLite makes a second writer poll; the lock wakes it as soon as its turn comes.
        with self._writer, self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection
        if self._has_remains:
            self.erase_log(seconds=0)

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        except sqlite3.OperationalError as error:
            if refusal := self._refusal_for(str(error)):
                raise refusal from error
            raise
        finally:
            connection.rollback()
            if len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(connection)
            else:
                connection.close()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for a moment's work, as private as the store and on its disk."""
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=_SCRATCH) as folder:
            yield Path(folder)

    def clear_scratch(self) -> None:
        """What a killed process left behind."""
        for folder in self.folder.glob(f"{_SCRATCH}*"):
            shutil.rmtree(folder, ignore_errors=True)

    def check_output(self, output: Path) -> None:
        if not output.absolute().parent.is_dir():  # Such as a stick that is not mounted.
            raise EdgeDermError(f"{output.parent}: no such folder")
        if output.resolve() in {
            Path(f"{self.path.resolve()}{end}") for end in ("", "-wal", "-shm")
        }:
            raise EdgeDermError(f"{output}: that is the store itself")

    def has_room(self, size: int = 0) -> bool:
        # A change is written twice: to the log, and later to the file.
        return shutil.disk_usage(self.folder).free > RESERVE_BYTES + 2 * size

    def erase_log(self, seconds: float = 1) -> None:
        """Deleted pages are zeroed in the file, but their old copies linger in the log.

        A long reader, such as a backup, still needs them. Then each later write tries again.
        """
        self._has_remains = True
        with suppress(sqlite3.OperationalError), closing(self._connect(seconds)) as connection:
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            self._has_remains = bool(is_busy)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self.connected() as connection:
            connection.execute(begin)
            yield connection
            connection.execute("COMMIT")

    def _connect(self, seconds: float = _BUSY_SECONDS) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=seconds, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        for pragma in (
            *("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON", "secure_delete = ON"),
            f"journal_size_limit = {_WAL_BYTES}",
        ):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def _prepare(self) -> float:
        """Bring the schema up to date, and give the last time that the store knows of."""
        with self.connected() as connection:
            version = schema.version_of(connection)
            is_ours = connection.execute("PRAGMA application_id").fetchone()[0]
            is_blank = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
            if is_ours != schema.APPLICATION_ID and not is_blank:
                raise EdgeDermError(f"{self.path}: not a kiosk store")
            if version > len(schema.MIGRATIONS):
                raise EdgeDermError(f"{self.path}: store version {version} needs a newer edge-derm")
            for file in self.folder.glob(f"{FILE_NAME}*"):
                if file.stat().st_mode & 0o077:
                    file.chmod(0o600)
            connection.execute("PRAGMA journal_mode = WAL")
        if version < len(schema.MIGRATIONS):
            with self.writing() as connection:
                schema.migrate(connection)
        with self.reading() as connection:
            last = connection.execute("SELECT at FROM audit ORDER BY rowid DESC LIMIT 1").fetchone()
        return last["at"] if last else 0

    def _refusal_for(self, message: str) -> RefusedError | None:
        if "is full" in message or ("I/O error" in message and not self.has_room()):
            return RefusedError(507, "disk_full")
        if "I/O error" in message or "readonly" in message:
            return RefusedError(507, "disk_fault")
        return RefusedError(503, "busy") if "locked" in message else None


def sync_folder(folder: Path) -> None:
    """A new file survives a power cut only once its folder's list of names is synced too."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create(path: Path) -> None:
    folder = path.absolute().parent
    new_folders = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        folder.chmod(0o700)
    path.touch(0o600)  # SQLite gives its side files the same mode.
    for created in (path, *new_folders):
        sync_folder(created.parent)
