"""The schema, as the steps that build it. A released step never changes: add one after it."""

import sqlite3
from collections.abc import Sequence

Migration = Sequence[str]

APPLICATION_ID = 0x4544_4B31  # "EDK1"
_OF_CASE = "number TEXT NOT NULL REFERENCES cases (number) ON DELETE CASCADE"
_COUNT_NEW = """INSERT INTO tallies VALUES (new.status, new.level, 1)
    ON CONFLICT (status, level) DO UPDATE SET cases = cases + 1;"""
_COUNT_OLD = "UPDATE tallies SET cases = cases - 1 WHERE status = old.status AND level = old.level;"

_FIRST: Migration = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    # `arrival` only ever grows, whatever the clock does. `rank` is that of the level while the
    # case waits, and of the clinician's action afterwards.
    """CREATE TABLE cases (
        arrival INTEGER PRIMARY KEY, number TEXT NOT NULL UNIQUE, uuid TEXT NOT NULL,
        fingerprint TEXT NOT NULL, received REAL NOT NULL, patient TEXT NOT NULL,
        lesion TEXT NOT NULL, site TEXT NOT NULL, level TEXT NOT NULL, rank INTEGER NOT NULL,
        status TEXT NOT NULL DEFAULT 'waiting', version INTEGER NOT NULL DEFAULT 1,
        told_at REAL, told_by TEXT, details TEXT NOT NULL, assessment TEXT NOT NULL)""",
    "CREATE INDEX cases_by_rank ON cases (status, rank)",
    "CREATE INDEX cases_by_status ON cases (status)",
    "CREATE INDEX cases_by_level ON cases (status, level, rank)",
    "CREATE INDEX cases_by_site ON cases (status, site, rank)",
    "CREATE INDEX cases_by_age ON cases (status, level, received)",
    "CREATE INDEX cases_by_fingerprint ON cases (fingerprint)",
    "CREATE INDEX cases_by_patient ON cases (patient, site)",
    "CREATE INDEX cases_by_lesion ON cases (lesion)",
    # Photos live here too, so that one commit, one sync and one backup cover a whole case.
    f"""CREATE TABLE photos ({_OF_CASE}, position INTEGER NOT NULL, about TEXT NOT NULL,
        thumbnail BLOB NOT NULL, jpeg BLOB NOT NULL, UNIQUE (number, position))""",
    f"""CREATE TABLE explanations ({_OF_CASE}, position INTEGER NOT NULL, shap TEXT NOT NULL,
        UNIQUE (number, position))""",
    f"""CREATE TABLE answers ({_OF_CASE}, position INTEGER NOT NULL, answer TEXT NOT NULL,
        UNIQUE (number, position))""",
    f"CREATE TABLE search_terms ({_OF_CASE}, term TEXT, PRIMARY KEY (term, number)) WITHOUT ROWID",
    "CREATE INDEX search_terms_by_case ON search_terms (number)",
    f"""CREATE TABLE outbox ({_OF_CASE} UNIQUE, sent REAL, attempts INTEGER NOT NULL DEFAULT 0,
        problem TEXT)""",
    "CREATE INDEX outbox_by_sent ON outbox (sent)",
    # Counting the cases on every page would take longer as they grow.
    "CREATE TABLE tallies (status TEXT, level TEXT, cases INTEGER, PRIMARY KEY (status, level))",
    f"CREATE TRIGGER tally_insert AFTER INSERT ON cases BEGIN {_COUNT_NEW} END",
    f"CREATE TRIGGER tally_delete AFTER DELETE ON cases BEGIN {_COUNT_OLD} END",
    f"CREATE TRIGGER tally_update AFTER UPDATE ON cases BEGIN {_COUNT_OLD} {_COUNT_NEW} END",
    """CREATE TABLE users (name TEXT PRIMARY KEY, role TEXT NOT NULL, password TEXT NOT NULL,
        blind INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE sessions (token TEXT PRIMARY KEY, started REAL NOT NULL, seen REAL NOT NULL,
        name TEXT NOT NULL REFERENCES users (name) ON DELETE CASCADE)""",
    "CREATE TABLE devices (name TEXT PRIMARY KEY, offered REAL NOT NULL, code TEXT, token TEXT)",
    """CREATE TABLE audit (at REAL NOT NULL, actor TEXT NOT NULL, event TEXT NOT NULL,
        subject TEXT NOT NULL)""",
    "CREATE INDEX audit_by_subject ON audit (subject)",
)

_SECOND: Migration = (
    # `answers` is how many there were. This takes over from `told_at` and `told_by`.
    f"""CREATE TABLE tellings ({_OF_CASE}, at REAL NOT NULL, name TEXT NOT NULL,
        answers INTEGER NOT NULL, UNIQUE (number, answers))""",
    """INSERT INTO tellings SELECT number, told_at, told_by,
        (SELECT count(*) FROM answers WHERE answers.number = cases.number)
        FROM cases WHERE told_at IS NOT NULL""",
    "ALTER TABLE cases ADD COLUMN retracted INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX cases_retracted ON cases (retracted) WHERE retracted",
    "ALTER TABLE cases ADD COLUMN visit TEXT",
    "CREATE INDEX cases_by_visit ON cases (visit) WHERE visit IS NOT NULL",
    "CREATE INDEX photos_by_size ON photos (length(jpeg))",
    f"""CREATE TABLE drafts ({_OF_CASE}, name TEXT NOT NULL, draft TEXT NOT NULL,
        UNIQUE (number, name))""",
    f"""CREATE TABLE documents ({_OF_CASE}, key TEXT NOT NULL, media_type TEXT NOT NULL,
        content BLOB NOT NULL, UNIQUE (number, key))""",
    # `requests` are the server's ids, between spaces. The first release chose them itself.
    "ALTER TABLE outbox ADD COLUMN requests TEXT NOT NULL DEFAULT ''",
    """UPDATE outbox SET requests = (SELECT uuid FROM cases WHERE cases.number = outbox.number)
        WHERE sent IS NOT NULL""",
    "ALTER TABLE outbox ADD COLUMN reason TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE outbox ADD COLUMN refused INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD COLUMN intake_only INTEGER NOT NULL DEFAULT 0",
)

MIGRATIONS: list[Migration] = [_FIRST, _SECOND]
INTAKE_PARTS = ("photos", "explanations", "search_terms")
CASE_PARTS = (*INTAKE_PARTS, "answers", "tellings", "drafts", "documents", "outbox")
"""The tables whose rows belong to one case."""


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Take the missing steps, inside the caller's transaction."""
    for migration in MIGRATIONS[version_of(connection) :]:
        for statement in migration:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
