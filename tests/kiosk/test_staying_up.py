"""Idle connections, slow uploads, wrong logins, full disks and mistaken backups."""

import os
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.server import access, connections
from edge_runtime.kiosk.store import backup, cases, database, reserve

UPLOAD = b"POST /api/cases HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n"
UPLOAD += b"Content-Type: multipart/form-data; boundary=x\r\n\r\n--x"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_idle_connections_give_way(serve, tmp_path):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    server = serve(tmp_path)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    with server.client() as client, ExitStack() as stack:
        for _ in range(1050):
            stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port), 60))
        assert client.submit().status_code == 201
    assert "Traceback" not in server.stop()


def test_trickling_uploads_give_way_and_show_in_health(kiosk):
    with ExitStack() as stack:
        for _ in range(connections.MAX_UPLOADS_AT_ONCE):
            line = socket.create_connection(("127.0.0.1", kiosk.guest.base_url.port), 30)
            stack.enter_context(line).sendall(UPLOAD)
        assert kiosk.guest.get("/api/health").json()["status"] == "ok"
        time.sleep(1.1)
        assert kiosk.guest.submit().status_code == 201
    health = kiosk.guest.get("/api/health").json()
    assert (health["status"], health["uploads"]) == ("degraded", False)


def test_guesses_under_other_names_do_not_lock_a_clinician_out(start, monkeypatch):
    monkeypatch.setattr(access, "_PAUSE_SECONDS", 0.2)
    kiosk = start()
    for number in range(40):
        wrong = {"name": f"guess{number}", "password": "wrong"}
        assert kiosk.guest.post("/api/login", json=wrong).status_code == 401
    assert kiosk.staff().get("/api/session").json()["name"] == "clinician-a"


def test_a_backup_replaces_only_an_earlier_one_of_its_own_store(shelf, open_shelf, tmp_path):
    shelf.add()
    backup.back_up(shelf, file := tmp_path / "backup")
    file.with_name("backup.unfinished").write_bytes(b"left by a killed backup")
    shelf.add()
    assert backup.back_up(shelf, file) == 2
    (tmp_path / "letter").write_text("Dear colleague")
    with closing(open_shelf(tmp_path / "other")) as other:
        for store, path in ((other, file), (shelf, tmp_path / "letter")):
            with pytest.raises(EdgeDermError, match="not replaced, as it is no backup of"):
                backup.back_up(store, path)
        assert backup.restore(other, file) == backup.back_up(other, file) == 2
    assert sorted(os.listdir(tmp_path)) == ["backup", "letter", "other", "store"]


def test_an_export_spares_a_backup_and_makes_no_missing_folder(edge_derm, shelf, tmp_path):
    shelf.add()
    backup.back_up(shelf, file := tmp_path / "backup")
    content, store = file.read_bytes(), ("--store", shelf.folder)
    assert "no earlier export" in edge_derm("kiosk", "export", "csv", file, *store).err
    assert file.read_bytes() == content
    for command in (["backup"], ["export", "csv"]):
        done = edge_derm("kiosk", *command, tmp_path / "usb/file", *store)
        assert (done.status, "usb: no such folder" in done.err) == (2, True)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["/bin/sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0"', disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_with_no_free_byte_staff_can_log_in_delete_and_back_up(
    small_disk, start, tmp_path, monkeypatch
):
    monkeypatch.setattr(reserve, "BYTES", 3_000_000)
    monkeypatch.setattr(database, "RESERVE_BYTES", 4_000_000)
    kiosk = start(store=small_disk / "store")
    kept, deleted = kiosk.add(), kiosk.add()
    kiosk.staff()

    def fill():
        with pytest.raises(OSError, match="No space"), (small_disk / "x").open("ab", 0) as file:
            while True:
                file.write(bytes(4096))

    fill()
    assert kiosk.guest.submit().status_code == 507
    clinician = kiosk.client().log_in("clinician-a")
    assert clinician.send_form(f"/staff/cases/{deleted}/delete").status_code == 303
    fill()
    with closing(database.Store(kiosk.store.folder)) as console:
        assert backup.back_up(console, tmp_path / "backup") == 1
    assert [case.number for case in cases.every_case(kiosk.store)] == [kept]
