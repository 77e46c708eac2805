"""Who saw or changed what. An entry names a case by its number, and holds nothing of a patient."""

import sqlite3
from collections.abc import Iterator

from edge_runtime.kiosk.store.database import Store

CONSOLE = "(console)"
"""Whoever runs `edge-derm kiosk`. Brackets cannot be part of a user's name."""


def add(store: Store, db: sqlite3.Connection, actor: str, event: str, subject: str = "") -> None:
    """Inside the transaction of the change that it describes."""
    db.execute("INSERT INTO audit VALUES (?, ?, ?, ?)", (store.clock.now(), actor, event, subject))


def record(store: Store, actor: str, event: str, subject: str = "") -> None:
    with store.writing() as db:
        add(store, db, actor, event, subject)


def entries(store: Store, subject: str | None = None) -> Iterator[sqlite3.Row]:
    where, values = ("", ()) if subject is None else ("WHERE subject = ?", (subject,))
    with store.reading() as db:
        yield from db.execute(f"SELECT * FROM audit {where} ORDER BY rowid", values)


def may_have_seen_model(store: Store, actor: str, number: str) -> bool:
    """On the case itself, or in a list since the case arrived."""
    query = """SELECT 1 FROM audit WHERE actor = :actor AND subject IN (:number, '')
        AND event IN ('view', 'referral', 'export_fhir', 'shap', 'list', 'export_csv', 'summary')
        AND rowid > (SELECT min(rowid) FROM audit WHERE subject = :number)"""
    with store.reading() as db:
        return db.execute(query, {"actor": actor, "number": number}).fetchone() is not None
