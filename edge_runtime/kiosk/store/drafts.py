"""A clinician's half-written answer, kept until it is saved."""

import sqlite3

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Draft
from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store


def keep(store: Store, number: str, name: str, draft: Draft) -> None:
    with store.writing() as db:
        case = cases.read(db, number)
        # One that arrives just after its own answer must not bring the form back.
        if case.version != draft.version and case.answers and case.answers[-1].author == name:
            raise RefusedError(409, "changed")
        row = (case.number, name, draft.model_dump_json())
        db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?)", row)


def find(store: Store, number: str, name: str) -> Draft | None:
    with store.reading() as db:
        query = "SELECT draft FROM drafts WHERE number = ? AND name = ?"
        row = db.execute(query, (number, name)).fetchone()
    return Draft.model_validate_json(row["draft"]) if row else None


def discard(db: sqlite3.Connection, number: str, name: str) -> None:
    db.execute("DELETE FROM drafts WHERE number = ? AND name = ?", (number, name))
