"""The files that came with remote reports, such as a letter as a PDF."""

from typing import NamedTuple

from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store

SUFFIXES = {"application/pdf": ".pdf", "image/jpeg": ".jpg", "image/png": ".png"}
"""The only kinds that are kept. Others could carry a script to the clinician's computer."""


class Document(NamedTuple):
    media_type: str
    content: bytes


def keep(store: Store, number: str, key: str, document: Document) -> None:
    with store.writing() as db:
        row = (cases.read(db, number).number, key, *document)
        db.execute("INSERT OR IGNORE INTO documents VALUES (?, ?, ?, ?)", row)


def find(store: Store, number: str, key: str) -> Document | None:
    with store.reading() as db:
        query = "SELECT media_type, content FROM documents WHERE number = ? AND key = ?"
        row = db.execute(query, (number, key)).fetchone()
    return Document(*row) if row else None
