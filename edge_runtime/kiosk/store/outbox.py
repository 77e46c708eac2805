"""Which cases are still to be sent, and which may have a report waiting."""

import sqlite3
from typing import NamedTuple

from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.store import audit
from edge_runtime.kiosk.store.answers import REMOTE
from edge_runtime.kiosk.store.database import Store

_AMENDMENT_SECONDS = 90 * 86_400
_MOST_LISTED = 50


class Stuck(NamedTuple):
    retried: int
    """How many cases have failed to go, and are still being tried."""
    refused: list[str]
    """The numbers of those that the server will not take."""


def unsent(store: Store) -> list[str]:
    """The most urgent first."""
    query = """SELECT number FROM outbox JOIN cases USING (number)
        WHERE sent IS NULL AND NOT refused ORDER BY rank, arrival"""
    with store.reading() as db:
        return [number for (number,) in db.execute(query)]


def awaiting_reports(store: Store, answered_too: bool) -> dict[str, str]:
    """Case numbers by the ids of their requests. An answered case may still get a report."""
    query = """SELECT requests, number FROM outbox JOIN cases USING (number)
        WHERE sent IS NOT NULL AND (status = 'waiting' OR (? AND sent > ?))
        ORDER BY rank, arrival"""
    with store.reading() as db:
        rows = db.execute(query, (answered_too, store.clock.now() - _AMENDMENT_SECONDS))
        return {request: number for requests, number in rows for request in requests.split()}


def mark_sent(store: Store, case: Case, request: str) -> None:
    """A case that its patient revised meanwhile has a new UUID, and must go again."""
    with store.writing() as db:
        db.execute(
            """UPDATE outbox SET problem = NULL, reason = '', requests = requests || ' ' || ?,
                sent = (SELECT ? FROM cases WHERE number = outbox.number AND uuid = ?)
                WHERE number = ?""",
            (request, store.clock.now(), case.uuid, case.number),
        )
        audit.add(store, db, REMOTE, "sent", case.number)


def mark_failed(
    store: Store, number: str, problem: str, reason: str = "", is_refused: bool = False
) -> None:
    with store.writing() as db:
        query = """UPDATE outbox SET attempts = attempts + 1, problem = ?, reason = ?, refused = ?
            WHERE number = ?"""
        db.execute(query, (problem, reason, is_refused, number))


def try_again(store: Store, number: str | None = None) -> None:
    """One refused case, or all of them."""
    with store.writing() as db:
        query = """UPDATE outbox SET refused = 0
            WHERE sent IS NULL AND refused AND number = coalesce(?, number)"""
        db.execute(query, (number,))


def entry(store: Store, number: str) -> sqlite3.Row | None:
    with store.reading() as db:
        return db.execute("SELECT * FROM outbox WHERE number = ?", (number,)).fetchone()


def stuck(store: Store) -> Stuck:
    with store.reading() as db:
        query = "SELECT number, refused FROM outbox WHERE sent IS NULL AND attempts > 0"
        rows = db.execute(query).fetchall()
    refused = [number for number, is_refused in rows if is_refused]
    return Stuck(len(rows) - len(refused), refused[:_MOST_LISTED])
