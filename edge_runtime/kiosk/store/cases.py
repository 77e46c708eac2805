"""Add, read and delete cases."""

import io
import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import IO, Literal

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.outcome import Answer
from edge_runtime.kiosk.priority import rank_of
from edge_runtime.kiosk.records import Assessment, Case, NewPhoto, Photo, Telling
from edge_runtime.kiosk.store import audit, schema, terms
from edge_runtime.kiosk.store.database import Store

_BATCH = 500
_REPEAT_SECONDS = 2 * 86_400
_MAX_EARLIER_VISITS = 12


def add(
    store: Store,
    details: Details,
    assessment: Assessment,
    photos: Sequence[NewPhoto],
    *,
    fingerprint: str,
    actor: str,
    forward: bool = False,
    visit: str | None = None,
) -> tuple[Case, bool]:
    """The case, and whether it is new. It revises an unanswered one of the same `visit`."""
    with store.writing() as db:
        if earlier := repeated(db, fingerprint, store.clock.now()):
            return earlier, False
        if not store.has_room(sum(len(photo.jpeg) for photo in photos)):
            raise RefusedError(507, "disk_full")
        query = """SELECT number FROM cases WHERE visit = ? AND +status = 'waiting'
            AND NOT EXISTS (SELECT 1 FROM answers WHERE answers.number = cases.number)"""
        revised = next((number for (number,) in db.execute(query, (visit,))), None)
        number = insert(db, store.clock.now(), details, assessment, photos, fingerprint, revised)
        db.execute("UPDATE cases SET visit = ? WHERE number = ?", (visit, number))
        if forward:
            query = """INSERT INTO outbox (number) VALUES (?)
                ON CONFLICT (number) DO UPDATE SET sent = NULL, refused = 0"""
            db.execute(query, (number,))
        audit.add(store, db, actor, "revise" if revised else "create", number)
        return read(db, number), not revised


def insert(
    db: sqlite3.Connection,
    now: float,
    details: Details,
    assessment: Assessment,
    photos: Sequence[NewPhoto],
    fingerprint: str,
    revised: str | None = None,
) -> str:
    """A `revised` case keeps its number and its place, and has all that was handed in replaced."""
    number = revised or terms.new_code()
    while not revised and _row(db, number):
        number = terms.new_code()
    earlier = _row(db, terms.as_code(details.follows))
    level = assessment.level_with(details.symptoms)
    values = {
        "number": number,
        "uuid": str(uuid.uuid4()),
        "fingerprint": fingerprint,
        "patient": terms.patient_key(details.reference),
        "lesion": earlier["lesion"] if earlier else number,
        "site": details.site,
        "level": level,
        "rank": rank_of(level),
        "details": details.model_dump_json(),
        "assessment": json.dumps(asdict(assessment)),
    }
    if revised:
        for table in schema.INTAKE_PARTS:
            db.execute(f"DELETE FROM {table} WHERE number = ?", (number,))
        changes = ", ".join(f"{name} = :{name}" for name in values)
        query = f"UPDATE cases SET {changes}, version = version + 1 WHERE number = :number"
    else:
        last_arrival = db.execute("SELECT max(arrival) FROM cases").fetchone()[0] or 0
        # Near the time, so that cases restored from a backup fall into their old places.
        values |= {"arrival": max(last_arrival + 1, int(now * 1e6)), "received": now}
        query = f"INSERT INTO cases ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    db.execute(query, values)
    db.executemany(
        "INSERT INTO photos VALUES (?, ?, ?, ?, ?)",
        (
            (number, position, json.dumps(vars(new.photo)), new.thumbnail, new.jpeg)
            for position, new in enumerate(photos, 1)
        ),
    )
    found_by = terms.search_terms(number, details.reference, details.contact)
    db.executemany("INSERT INTO search_terms VALUES (?, ?)", ((number, term) for term in found_by))
    return number


def get(store: Store, number: str) -> Case:
    with store.reading() as db:
        return read(db, number)


def read(db: sqlite3.Connection, number: str) -> Case:
    if (row := _row(db, terms.as_code(number))) is None:
        raise RefusedError(404, "no_case")
    return from_row(db, row)


def repeated(db: sqlite3.Connection, fingerprint: str, now: float) -> Case | None:
    """Long after its answer, the same submission is a patient who is still worried: a new case."""
    query = "SELECT * FROM cases WHERE fingerprint = ? AND (+status = 'waiting' OR received > ?)"
    row = db.execute(query, (fingerprint, now - _REPEAT_SECONDS)).fetchone()
    return from_row(db, row) if row else None


def from_row(db: sqlite3.Connection, row: sqlite3.Row) -> Case:
    query = "SELECT answer FROM answers WHERE number = ? ORDER BY position"
    answers = db.execute(query, (row["number"],))
    query = "SELECT at, name, answers FROM tellings WHERE number = ? ORDER BY answers"
    tellings = db.execute(query, (row["number"],))
    details = json.loads(row["details"])
    plain = ("number", "uuid", "lesion", "received", "level", "status", "version")
    return Case(
        **{name: row[name] for name in plain},
        # Not validated again: a rule that is tightened later must not shut out an old case.
        details=Details.model_construct(**details | {"symptoms": tuple(details["symptoms"])}),
        assessment=Assessment(**json.loads(row["assessment"])),
        answers=tuple(Answer(**json.loads(answer)) for (answer,) in answers),
        tellings=tuple(Telling(*telling) for telling in tellings),
    )


def every_case(store: Store, since: float = 0) -> Iterator[Case]:
    """In order of arrival, a batch at a time, so that memory stays flat."""
    query = "SELECT * FROM cases WHERE arrival > ? AND received >= ? ORDER BY arrival LIMIT ?"
    after = -1
    while True:
        with store.reading() as db:
            rows = db.execute(query, (after, since, _BATCH)).fetchall()
            batch = [from_row(db, row) for row in rows]
        if not rows:
            return
        yield from batch
        after = rows[-1]["arrival"]


def earlier_visits(store: Store, case: Case) -> list[Case]:
    """The same lesion by its case number, or the same patient and body site; the latest first."""
    query = """SELECT earlier.* FROM cases this, cases earlier
        WHERE this.number = ? AND +earlier.arrival < this.arrival AND (earlier.lesion = this.lesion
            OR (earlier.patient = this.patient AND earlier.site = this.site))
        ORDER BY +earlier.arrival DESC LIMIT ?"""
    with store.reading() as db:
        return [from_row(db, row) for row in db.execute(query, (case.number, _MAX_EARLIER_VISITS))]


def belongs_to(store: Store, number: str, reference: str) -> bool:
    with store.reading() as db:
        row = _row(db, terms.as_code(number))
    return row is not None and row["patient"] == terms.patient_key(reference)


def retracted(store: Store) -> list[Case]:
    with store.reading() as db:
        rows = db.execute("SELECT * FROM cases WHERE retracted ORDER BY +arrival").fetchall()
        return [from_row(db, row) for row in rows]


def holding(store: Store, file: IO[bytes]) -> list[Case]:
    """The cases that have this very file as a photo."""
    with store.reading() as db:
        query = "SELECT number, jpeg FROM photos WHERE length(jpeg) = ?"
        rows = db.execute(query, (file.seek(0, io.SEEK_END),)).fetchall()
        file.seek(0)
        content = file.read() if rows else b""
        return [read(db, number) for number, jpeg in rows if jpeg == content]


def photos(store: Store, number: str) -> list[Photo]:
    with store.reading() as db:
        rows = db.execute("SELECT about FROM photos WHERE number = ? ORDER BY position", (number,))
        return [Photo(**json.loads(about)) for (about,) in rows]


def image(
    store: Store, number: str, position: int, size: Literal["jpeg", "thumbnail"] = "jpeg"
) -> bytes:
    with store.reading() as db:
        query = f"SELECT {size} FROM photos WHERE number = ? AND position = ?"
        if (row := db.execute(query, (number, position)).fetchone()) is None:
            raise RefusedError(404, "no_photo")
        return bytes(row[0])


def delete(store: Store, number: str, actor: str) -> None:
    """Remove the case with its photos and answers, and overwrite where they lay."""
    with store.writing() as db:
        number = read(db, number).number
        db.execute("DELETE FROM cases WHERE number = ?", (number,))
        audit.add(store, db, actor, "delete", number)
    store.erase_log()


def _row(db: sqlite3.Connection, number: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM cases WHERE number = ?", (number,)).fetchone()
