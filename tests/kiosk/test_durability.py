import io
import random
import resource
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import httpx2
import pytest
from PIL import Image

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.store import accounts, audit, backup, cases, database, outbox, schema
from edge_runtime.kiosk.store.database import Store

FIRST_RELEASE = Path(__file__).with_name("store-v1.sql")


def numbers(store):
    return [case.number for case in cases.every_case(store)]


@pytest.mark.parametrize("rounds", [4, pytest.param(200, marks=pytest.mark.release)])
def test_an_acknowledged_case_survives_kill_9(serve, tmp_path, photo, wait_until, rounds):
    folder, photos, chance = tmp_path / "store", (photo(), photo("mel")), random.Random(0)
    serial, unanswered, acknowledged = count(), [], {}

    def hand_in(client, reference):
        reply = client.submit(*photos, key="", reference=reference)
        acknowledged[reference] = reply.raise_for_status().json()["number"]

    def load(server, reference):
        with server.client() as client:
            try:
                while True:
                    hand_in(client, reference := reference or f"P-{next(serial)}")
                    reference = None
            except httpx2.TransportError:
                return reference  # It may or may not have been saved, so it is sent again.

    for _ in range(rounds):
        server, before = serve(folder), len(acknowledged)
        with ThreadPoolExecutor(4) as pool:
            loads = [pool.submit(load, server, retry) for retry in unanswered or [None] * 4]
            try:
                wait_until(lambda before=before: len(acknowledged) > before)
                time.sleep(chance.uniform(0, 0.2))
            finally:
                server.process.kill()
        unanswered = [done.result() for done in loads]
        server.stop()
    with serve(folder).client() as client:
        for reference in unanswered:
            hand_in(client, reference)

    with closing(Store(folder)) as store:
        kept = list(cases.every_case(store))
        assert sorted((c.details.reference, c.number) for c in kept) == sorted(acknowledged.items())
        images = {tuple(cases.image(store, case.number, at) for at in (1, 2)) for case in kept}
        assert len(images) == 1
        assert [Image.open(io.BytesIO(j)).convert("L").size for j in images.pop()] == [
            (600, 450)
        ] * 2
        assert sorted(entry["subject"] for entry in audit.entries(store)) == sorted(numbers(store))
        with store.reading() as db:
            assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
            assert db.execute("SELECT sum(cases) FROM tallies").fetchone()[0] == len(kept)
    print(f"{rounds} rounds, {len(kept)} cases")


def test_every_commit_is_synced(shelf):
    with shelf.writing() as db:
        assert db.execute("PRAGMA synchronous").fetchone()[0] == 2  # FULL
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"


def test_a_nearly_full_disk_stops_intake_but_not_the_staff(kiosk, monkeypatch):
    number, clinician = kiosk.add(), kiosk.staff()
    monkeypatch.setattr(database, "RESERVE_BYTES", 10**18)
    reply = kiosk.guest.submit()
    assert reply.status_code == 507 and "disk is full. Nothing was saved" in reply.json()["detail"]
    assert kiosk.guest.get("/health").status_code == 503
    assert "The disk is almost full" in clinician.get("/staff/queue").text
    assert clinician.answer(number).status_code == 303


def test_a_write_that_finds_no_room_leaves_nothing(shelf):
    first = shelf.add()
    with shelf.connected() as db:
        pages = db.execute("PRAGMA page_count").fetchone()[0]
        db.execute(f"PRAGMA max_page_count = {pages + 5}")
    with pytest.raises(EdgeDermError, match="disk is full"):
        shelf.add(jpeg=bytes(100_000))
    second = shelf.add()
    assert numbers(shelf) == [first, second]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_intake_recovers_when_the_disk_takes_writes_again(serve, tmp_path):
    server, limit = serve(tmp_path), resource.RLIMIT_FSIZE
    with server.client() as client:
        first = client.submit().json()["number"]
        before = resource.getrlimit(limit)
        resource.prlimit(server.process.pid, limit, (1000, before[1]))
        refused = client.submit(key="again")
        assert refused.status_code == 507 and "Nothing was saved" in refused.json()["detail"]
        resource.prlimit(server.process.pid, limit, before)
        second = client.submit(key="again").json()["number"]
    with closing(Store(tmp_path)) as store:
        assert numbers(store) == [first, second]


@pytest.fixture
def old_store(tmp_path):
    (folder := tmp_path / "old").mkdir()
    with closing(sqlite3.connect(folder / database.FILE_NAME)) as db:
        db.executescript(FIRST_RELEASE.read_text())
    return folder


def test_a_store_of_the_first_release_opens(start, old_store, password):
    clinician = start(store=old_store).client().log_in("clinician-a")
    (case,) = clinician.get("/api/cases?status=all&q=1001").json()["cases"]
    assert (case["status"], case["level"], case["assessment"]["top"]) == ("told", "urgent", "mel")
    assert (case["details"]["symptoms"], case["answers"][0]["note"]) == (["growth"], "Veil.")
    assert "Patient told by" in clinician.get(f"/staff/cases/{case['number']}").text
    for path in ("staff/cases/{}", "api/cases/{}/fhir", "api/cases/{}/photos/1/dicom"):
        assert clinician.get("/" + path.format(case["number"])).status_code == 200


def test_a_case_that_the_first_release_sent_still_gets_its_reports(old_store):
    with closing(sqlite3.connect(old_store / database.FILE_NAME)) as db, db:
        ((uuid, number),) = db.execute("SELECT uuid, number FROM cases")
        db.execute("INSERT OR REPLACE INTO outbox (number, sent) VALUES (?, 9e9)", (number,))
    with closing(Store(old_store)) as store:
        assert outbox.awaiting_reports(store, answered_too=True) == {uuid: number}


def test_a_released_migration_never_changes(old_store, shelf):
    def layout(store):
        with store.reading() as db:
            return sorted(" ".join(sql.split()) for (sql,) in db.execute(query))

    query = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"
    with closing(Store(old_store)) as upgraded:
        assert layout(upgraded) == layout(shelf)


def test_a_migration_is_all_or_nothing(old_store, tmp_path, monkeypatch):
    released, step = schema.MIGRATIONS, "ALTER TABLE cases ADD COLUMN ward TEXT DEFAULT 'none'"
    old_backup = shutil.copy(old_store / database.FILE_NAME, tmp_path / "old.backup")
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, [step], ["not SQL"]])
    with pytest.raises(EdgeDermError, match="cannot be opened"):
        Store(old_store)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, [step]])
    with closing(Store(old_store)) as upgraded, closing(Store(tmp_path / "new")) as restored:
        assert backup.restore(restored, old_backup) == 1
        for store in (upgraded, restored):
            with store.reading() as db:
                assert [tuple(row) for row in db.execute("SELECT ward FROM cases")] == [("none",)]
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    with pytest.raises(EdgeDermError, match="needs a newer edge-derm"):
        Store(old_store)


def test_backup_and_restore_while_cases_arrive(kiosk, tmp_path, wait_until):
    lost, changed, clinician = kiosk.add("urgent"), kiosk.add(), kiosk.staff()
    kiosk.staff("leaver")
    jpeg, file, arrived, stop = (
        cases.image(kiosk.store, lost, 1),
        tmp_path / "b",
        [],
        threading.Event(),
    )

    def load():
        while not stop.is_set():
            arrived.append(kiosk.guest.submit().raise_for_status().json()["number"])

    with ThreadPoolExecutor(1) as pool, closing(Store(kiosk.store.folder)) as console:
        loading = pool.submit(load)
        try:
            early = wait_until(lambda: list(arrived))
            saved = backup.back_up(console, file)
            cases.delete(kiosk.store, lost, "test")
            clinician.answer(changed)
            accounts.remove_user(console, "leaver")
            assert backup.restore(console, file) == 1
        finally:
            stop.set()
        loading.result()
    assert numbers(kiosk.store) == [lost, changed, *arrived]
    assert clinician.get(f"/api/cases/{lost}/photos/1").content == jpeg
    assert kiosk.case(changed).status == "answered"
    assert [user.name for user in accounts.users(kiosk.store)] == ["clinician-a"]
    assert [e["event"] for e in audit.entries(kiosk.store, lost)].count("create") == 1
    assert file.stat().st_mode & 0o077 == 0

    backup.back_up(kiosk.store, later := tmp_path / "later")
    with closing(Store(tmp_path / "new")) as new:
        assert backup.restore(new, file) == saved >= 2 + len(early)
        assert len(accounts.users(new)) == 2 and cases.get(new, changed).status == "waiting"
        backup.restore(new, later)
        assert list(cases.every_case(new)) == list(cases.every_case(kiosk.store))
        assert backup.restore(new, later) == backup.restore(new, file) == 0


def test_a_bad_backup_changes_nothing(shelf, tmp_path):
    number = shelf.add(jpeg=bytes(50_000))
    backup.back_up(shelf, whole := tmp_path / "whole")
    (tmp_path / "cut").write_bytes(whole.read_bytes()[:-20_000])
    (tmp_path / "text").write_text("some other file " * 20)
    (tmp_path / "empty").touch()
    for name in ("cut", "text", "empty"):
        with pytest.raises(EdgeDermError, match=f"{name}: .*backup"):
            backup.restore(shelf, tmp_path / name)
    with pytest.raises(EdgeDermError, match="the store itself"):
        backup.back_up(shelf, shelf.path)
    assert numbers(shelf) == [number] and not list(shelf.folder.glob(".*"))
