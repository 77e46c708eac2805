"""Close the loop: waiting, answered, told."""

import json
import sqlite3
from dataclasses import asdict

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.outcome import ACTION_RANKS, WITHDRAWN, Answer
from edge_runtime.kiosk.priority import rank_of
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.store import audit, cases, drafts
from edge_runtime.kiosk.store.database import Store

REMOTE = "(FHIR server)"


def record(store: Store, number: str, answer: Answer, version_seen: int) -> None:
    """Refuses if the case has changed since its author looked at it."""
    with store.writing() as db:
        case = cases.read(db, number)
        if case.version != version_seen:
            if case.answers and _content(case.answers[-1]) == _content(answer):
                return  # The same form, sent twice.
            raise RefusedError(409, "changed")
        _append(db, case, answer)
        drafts.discard(db, case.number, answer.author)
        audit.add(store, db, answer.author, "answer", case.number)


def record_report(store: Store, number: str, answer: Answer) -> None:
    """Add a remote clinician's report, unless the case already has this version of it."""
    with store.writing() as db:
        case = cases.read(db, number)
        known = [earlier for earlier in case.answers if earlier.report == answer.report]
        if known and _content(known[-1]) == _content(answer):
            return
        if not known and answer.action == WITHDRAWN:
            return
        _append(db, case, answer)
        audit.add(store, db, REMOTE, "answer", case.number)


def mark_told(store: Store, number: str, actor: str, version_seen: int) -> None:
    """Refuses if the answer has changed, as the patient was then told the wrong thing."""
    with store.writing() as db:
        case = cases.read(db, number)
        if case.is_up_to_date and case.version == version_seen + 1:
            return
        if not (case.status == "answered" or case.is_retracted) or case.version != version_seen:
            raise RefusedError(409, "changed_before_told")
        row = (case.number, store.clock.now(), actor, len(case.answers))
        db.execute("INSERT INTO tellings VALUES (?, ?, ?, ?)", row)
        _settle(db, case.number)
        audit.add(store, db, actor, "told", case.number)


def undo_told(store: Store, number: str, actor: str, version_seen: int) -> None:
    with store.writing() as db:
        case = cases.read(db, number)
        if not case.is_up_to_date or case.version != version_seen:
            raise RefusedError(409, "changed_before_told")
        query = "DELETE FROM tellings WHERE number = ? AND answers = ?"
        db.execute(query, (case.number, len(case.answers)))
        _settle(db, case.number)
        audit.add(store, db, actor, "untold", case.number)


def latest_stamp(store: Store) -> str:
    """Changes whenever any case gets an answer."""
    with store.reading() as db:
        row = db.execute("SELECT number, position FROM answers ORDER BY rowid DESC").fetchone()
    return "{}/{}".format(*row) if row else ""


def _content(answer: Answer) -> tuple[object, ...]:
    said = (answer.diagnosis, answer.action, answer.note, answer.histology, answer.documents)
    return answer.author, said


def _append(db: sqlite3.Connection, case: Case, answer: Answer) -> None:
    row = (case.number, len(case.answers) + 1, json.dumps(asdict(answer)))
    db.execute("INSERT INTO answers VALUES (?, ?, ?)", row)
    _settle(db, case.number)


def _settle(db: sqlite3.Connection, number: str) -> None:
    """A patient who was told must be told again; a case left with no answer waits again."""
    case = cases.read(db, number)
    if outcome := case.outcome:
        status, rank = "told" if case.is_up_to_date else "answered", ACTION_RANKS[outcome.action]
    else:  # One that was told a result since withdrawn has waited longest of all.
        status, rank = "waiting", 0 if case.tellings else rank_of(case.level)
    db.execute(
        """UPDATE cases SET status = ?, rank = ?, retracted = ?, version = version + 1
            WHERE number = ?""",
        (status, rank, case.is_retracted, number),
    )
