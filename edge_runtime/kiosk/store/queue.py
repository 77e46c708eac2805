"""Lists of cases. They walk an index and stop at a page, so more cases do not slow them."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from edge_runtime.answers.triage import Triage
from edge_runtime.kiosk.forms import Site
from edge_runtime.kiosk.priority import LEVELS
from edge_runtime.kiosk.records import Case, Status
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import cases, terms
from edge_runtime.kiosk.store.database import Store

MOST_COUNTED = 100
"""Overdue cases are counted up to here."""
# A case stamped later than now met a wrong clock. Its wait is unknown, so it counts as overdue.
_FUTURE_SECONDS = 300
_FEW_MATCHES = 1500
_LAST_CHARACTER = "\U0010ffff"
_FOUND = "SELECT number FROM search_terms WHERE term BETWEEN ? AND ?"


class Filters(BaseModel):
    status: Status | Literal["all"] = "waiting"
    q: Annotated[
        str, Field(max_length=120, description="The start of a case number, reference or contact.")
    ] = ""
    level: Triage | Literal[""] = ""
    site: Site | Literal[""] = ""
    overdue: bool = False
    after: Annotated[
        str, Field(pattern=r"^([0-9]\.[0-9]{1,18})?$", description="`next` of the page before.")
    ] = ""
    limit: Annotated[int, Field(ge=1, le=200)] = 25


@dataclass(frozen=True)
class Page:
    cases: list[Case]
    next: str | None


@dataclass(frozen=True)
class Counts:
    by_status: Counter[str]
    waiting_by_level: Counter[str]
    overdue: int


@dataclass(frozen=True)
class _Condition:
    sql: str
    values: Sequence[object]
    picks_few: bool = False


def is_overdue(case: Case, now: float, settings: Settings) -> bool:
    in_time = -_FUTURE_SECONDS <= now - case.received <= settings.deadline_seconds(case.level)
    return case.status == "waiting" and not in_time


def page(store: Store, filters: Filters, settings: Settings) -> Page:
    """Open cases by urgency and then arrival; closed ones, or all, the newest first."""
    now = store.clock.now()
    with store.reading() as db:
        words = [terms.compact(word) for word in filters.q.split()]
        if words and not any(words):
            return Page([], None)
        # A number may be typed with other spaces than it was stored with.
        if len(words) > 1 and db.execute(_FOUND, _bounds("".join(words))).fetchone():
            words = ["".join(words)]
        conditions = [_matching(db, word) for word in words if word]
        conditions += [_overdue(db, now, settings)] if filters.overdue else []
        # A plus sign keeps SQLite off a column's index, when a few cases are already picked out.
        plus = "+" if any(condition.picks_few for condition in conditions) else ""
        status = "" if filters.status == "all" else filters.status
        chosen = {"status": status, "level": filters.level, "site": filters.site}
        conditions += [_Condition(f"{plus}{name} = ?", [v]) for name, v in chosen.items() if v]
        by_urgency = status in ("waiting", "answered")
        if filters.after:
            rank, arrival = map(int, filters.after.split("."))
            later = _Condition("(rank, arrival) > (?, ?)", [rank, arrival])
            conditions.append(later if by_urgency else _Condition("arrival < ?", [arrival]))
        where = " AND ".join(condition.sql for condition in conditions) or "1"
        values = [value for condition in conditions for value in condition.values]
        order = "rank, arrival" if by_urgency else "arrival DESC"
        query = f"SELECT * FROM cases WHERE {where} ORDER BY {order} LIMIT ?"
        rows = db.execute(query, (*values, filters.limit + 1)).fetchall()
        shown = rows[: filters.limit]
        cursor = f"{shown[-1]['rank']}.{shown[-1]['arrival']}" if rows[filters.limit :] else None
        return Page([cases.from_row(db, row) for row in shown], cursor)


def counts(store: Store, settings: Settings) -> Counts:
    by_status: Counter[str] = Counter()
    waiting: Counter[str] = Counter()
    with store.reading() as db:
        for status, level, number in db.execute("SELECT status, level, cases FROM tallies"):
            by_status[status] += number
            waiting[level] += number if status == "waiting" else 0
        return Counts(by_status, waiting, len(_some_overdue(db, store.clock.now(), settings)))


def _bounds(word: str) -> list[str]:
    return [word, word + _LAST_CHARACTER]


def _matching(db: sqlite3.Connection, word: str) -> _Condition:
    """A few cases are quicker fetched by name, and many by walking the list. So too below."""
    bounds = _bounds(word)
    if db.execute(f"{_FOUND} LIMIT 1 OFFSET {_FEW_MATCHES}", bounds).fetchone():
        return _Condition(f"EXISTS ({_FOUND} AND number = cases.number)", bounds)
    return _Condition(f"number IN ({_FOUND})", bounds, picks_few=True)


def _overdue(db: sqlite3.Connection, now: float, settings: Settings) -> _Condition:
    if len(few := _some_overdue(db, now, settings)) < MOST_COUNTED:
        return _Condition(f"arrival IN ({', '.join('?' * len(few))})", few, picks_few=True)
    per_level = " ".join(f"WHEN '{level}' THEN ?" for level in LEVELS)
    bounds = [now - settings.deadline_seconds(level) for level in LEVELS]
    sql = f"+status = 'waiting' AND received NOT BETWEEN CASE level {per_level} END AND ?"
    return _Condition(sql, [*bounds, now + _FUTURE_SECONDS])


def _some_overdue(db: sqlite3.Connection, now: float, settings: Settings) -> list[int]:
    found: list[int] = []
    for level in LEVELS:
        for side, bound in (("<", -settings.deadline_seconds(level)), (">", _FUTURE_SECONDS)):
            query = f"""SELECT arrival FROM cases
                WHERE status = 'waiting' AND level = ? AND received {side} ? LIMIT ?"""
            rows = db.execute(query, (level, now + bound, MOST_COUNTED - len(found)))
            found += [arrival for (arrival,) in rows]
    return found
