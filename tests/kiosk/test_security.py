import re
import shutil
import socket
import ssl
import subprocess

import pytest

from edge_runtime.kiosk.server import app, connections, guard
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import accounts, audit, cases, devices

OPEN = {
    *("GET /", "GET /docs", "GET /health", "GET /api/health"),
    *("GET /login", "POST /login", "POST /api/login", "GET /pair", "POST /pair", "POST /api/pair"),
    *("POST /api/predict", "POST /api/check", "POST /api/cases", "POST /api/earlier"),
}
FOR_NURSES = {
    *("GET /staff", "GET /staff/answered", "POST /staff/cases/{number}/told", "POST /logout"),
    *("GET /staff/cases/{number}/referral", "GET /api/cases/{number}/photos/{position}"),
    *("GET /api/session", "DELETE /api/session"),
    *("POST /staff/cases/{number}/untold", "GET /api/cases/{number}/documents/{key}"),
}
# From the application itself, so that a new route cannot be forgotten.
GUARDED = sorted(
    {f"{m} {route.path}" for r in app.ROUTERS for route in r.routes for m in route.methods} - OPEN
)


def call(client, route, number, **options):
    method, path = route.split()
    return client.request(method, path.format(number=number, position=1, key="k"), **options)


def test_every_case_photo_and_export_needs_a_login(kiosk):
    number = kiosk.add()
    paired = devices.pair(kiosk.store, devices.offer(kiosk.store, "tablet"))
    assert len(GUARDED) > 20
    for headers in ({}, {"Authorization": f"Bearer {paired}"}, {"Cookie": "edge_derm_session=x"}):
        for route in GUARDED:
            reply = call(kiosk.guest, route, number, headers=headers)
            assert reply.status_code == 401 or reply.headers["location"].startswith("/login"), route


def test_a_nurse_can_find_a_case_but_not_judge_it(kiosk):
    number, nurse = kiosk.add("urgent"), kiosk.staff("n", "nurse")
    for route in set(GUARDED) - FOR_NURSES:
        reply = call(nurse, route, number, headers={"X-CSRF-Token": nurse.csrf})
        assert reply.status_code == 403 and "clinicians only" in reply.text, route
    referral = nurse.get(f"/staff/cases/{number}/referral").text
    assert "P-1001" in referral and "Melanoma" not in referral
    found = nurse.get("/staff/answered", params={"status": "all", "q": number}).text
    assert ">Urgent<" in found and "Mark as told" not in found and "Melanoma" not in found


def test_changes_need_the_session_s_own_token_and_origin(kiosk):
    number, clinician, other = kiosk.add(), kiosk.staff(), kiosk.staff("other")
    for route in (route for route in GUARDED if not route.startswith("GET")):
        for headers in ({}, {"X-CSRF-Token": other.csrf}):
            assert call(clinician, route, number, headers=headers).status_code == 403, route
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        for path in ("/login", "/api/cases"):
            reply = kiosk.guest.post(path, headers=headers)
            assert reply.status_code == 403 and "another website" in reply.text
    assert kiosk.case(number).version == 1


def test_only_its_own_host_names_are_answered(start):
    kiosk = start(names=("Kiosk.Clinic",))
    for host, status in {
        "localhost:8000": 200,
        "[::1]:8000": 200,
        "kiosk.clinic": 200,
        "": 400,
        "elsewhere.example": 400,
        "localhost.elsewhere.example": 400,
        "192.0.2.1": 400,
    }.items():
        assert kiosk.guest.get("/", headers={"Host": host}).status_code == status, host


def test_a_proxy_does_not_make_a_stranger_local(kiosk, photo):
    relayed = {"X-Forwarded-For": "192.0.2.1"}
    assert kiosk.guest.post("/api/predict", content=photo(), headers=relayed).status_code == 401


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_on_a_network_it_takes_tls_and_a_paired_kiosk_or_a_login(start, tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kiosk"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-keyout", key, "-out", cert], check=True)
    monkeypatch.setattr(Settings, "on_network", True)  # The test itself stays on loopback.
    kiosk = start(tls_cert=cert, tls_key=key)
    tablet = kiosk.client(verify=ssl.create_default_context(cafile=cert))
    assert tablet.get("/").headers["location"] == "/pair"
    assert [tablet.post(f"/api/{p}").status_code for p in ("predict", "check", "cases")] == [
        401
    ] * 3

    code = devices.offer(kiosk.store, "tablet")
    cookie = tablet.post("/pair", data={"code": code.lower()}).headers["set-cookie"]
    assert all(mark in cookie for mark in ("Secure", "HttpOnly", "SameSite=strict"))
    assert kiosk.guest.post("/api/pair", json={"code": code}).json()["error"] == "wrong_code"
    number = tablet.submit().json()["number"]
    assert [entry["actor"] for entry in audit.entries(kiosk.store, number)] == ["(kiosk tablet)"]
    devices.unpair(kiosk.store, "tablet")
    assert tablet.submit().status_code == 401
    assert kiosk.staff("n", "nurse").submit().status_code == 201

    code = devices.offer(kiosk.store, "late")
    kiosk.skip(601)
    assert kiosk.guest.post("/api/pair", json={"code": code}).status_code == 401


def test_logins_are_limited_and_tell_nothing(kiosk, password):
    def log_in(name, password):
        return kiosk.guest.post("/api/login", json={"name": name, "password": password})

    assert accounts.users(kiosk.store) == []
    kiosk.staff("a"), kiosk.staff("b")
    assert log_in("nobody", password).text == log_in("a", "wrong").text
    assert [log_in("A", "wrong").status_code for _ in range(5)] == [401] * 4 + [429]
    assert int(log_in("a", password).headers["retry-after"]) > 100
    assert [log_in("b", password).status_code for _ in range(7)] == [200] * 7
    bearer = {"Authorization": f"Bearer {log_in('b', password).json()['token']}"}
    assert kiosk.guest.delete(f"/api/cases/{kiosk.add()}", headers=bearer).status_code == 204
    assert "nobody" not in str([tuple(entry) for entry in audit.entries(kiosk.store)])


def test_a_login_leads_only_to_a_staff_page(kiosk, password):
    kiosk.staff("a")
    for wanted, given in {
        "/staff/summary": "/staff/summary",
        "//elsewhere.example": "/staff",
    }.items():
        form = {"name": "a", "password": password}
        reply = kiosk.guest.post("/login", params={"next": wanted}, data=form)
        assert reply.headers["location"] == given


def test_sessions_end(kiosk, password):
    def is_in(client):
        return client.get("/api/session").status_code == 200

    busy, idle, removed, changed, leaving = (kiosk.staff(name) for name in "abcde")
    accounts.remove_user(kiosk.store, "c")
    accounts.set_password(kiosk.store, "d", password)
    stolen = kiosk.client(cookies=dict(leaving.cookies))
    assert is_in(stolen) and leaving.send_form("/logout").status_code == 303
    assert not any(map(is_in, (removed, changed, stolen)))
    quarters = 0
    while is_in(busy):
        kiosk.skip(890)
        quarters += 1
        assert quarters < 2 or not is_in(idle)
        assert quarters < 60
    assert quarters == 12 * 3600 // 890 + 1


def test_large_uploads_are_refused_before_they_arrive(start):
    kiosk = start(max_upload_mb=1)
    with socket.create_connection(("127.0.0.1", kiosk.guest.base_url.port), 30) as line:
        line.sendall(
            b"POST /api/cases HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000001\r\n\r\n"
        )
        assert line.recv(12) == b"HTTP/1.1 413"
    unannounced = kiosk.guest.post("/api/predict", content=iter([b"x" * 600_000] * 2))
    assert unannounced.json()["detail"] == "The upload is larger than the limit of 1 MB."
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        kiosk.guest.post("/login", content=iter([b"x" * 200_000]), headers=form).status_code == 413
    )


def test_stalled_uploads_are_bounded_and_dropped(kiosk, monkeypatch, photo, wait_until):
    monkeypatch.setattr(connections, "MAX_UPLOADS_AT_ONCE", 1)
    monkeypatch.setattr(connections, "_GRACE_SECONDS", 60)
    monkeypatch.setattr(guard, "_SILENCE_SECONDS", 1.5)
    with socket.create_connection(("127.0.0.1", kiosk.guest.base_url.port), 30) as line:
        line.sendall(b"POST /api/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx")
        wait_until(lambda: kiosk.guest.post("/api/check").status_code == 503)
        assert line.recv(12) == b"HTTP/1.1 408"
    assert kiosk.guest.post("/api/check", content=photo()).status_code == 200


def test_requests_past_the_rate_are_refused(start):
    kiosk = start(requests_a_minute=3)
    replies = [kiosk.guest.get("/api/health") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 0 < int(replies[-1].headers["retry-after"]) <= 20


def test_what_people_type_stays_text_and_is_never_cached(kiosk):
    markup = "</script><b onmouseover='x'>\""
    number = kiosk.add(reference=markup, contact=markup, follows="<b x>")
    clinician = kiosk.staff()
    clinician.answer(number, note=f"</textarea>{markup}")
    for path in (f"cases/{number}", f"cases/{number}/referral", "answered", "queue?status=all"):
        reply = clinician.get(f"/staff/{path}")
        assert "&lt;b onmouseover" in reply.text and not re.search("<b ", reply.text, re.I)
        assert reply.headers["cache-control"] == "no-store"
        assert "default-src 'self'" in reply.headers["content-security-policy"]
    assert "<b " not in clinician.get("/staff/queue", params={"q": markup}).text
    assert clinician.get(f"/api/cases/{number}/photos/1").headers["cache-control"] == "no-store"


def test_views_and_changes_are_audited(kiosk):
    number, clinician = kiosk.add(), kiosk.staff("c")
    for path in ("staff/cases/{}", "api/cases/{}/photos/1", "api/cases/{}/photos/1/dicom"):
        clinician.get("/" + path.format(number))
    clinician.get(f"/api/cases/{number}/fhir"), clinician.answer(number)
    clinician.send_form(f"/staff/cases/{number}/told", version=2)
    clinician.send_form(f"/staff/cases/{number}/delete")
    events = ["view", "view_photo", "export_dicom", "export_fhir", "answer", "told", "delete"]
    trail = [(entry["actor"], entry["event"]) for entry in audit.entries(kiosk.store, number)]
    assert trail == [("(kiosk)", "create"), *(("c", event) for event in events)]


@pytest.mark.parametrize("during_a_backup", [False, True])
def test_deleting_a_case_leaves_no_trace_on_the_disk(kiosk, photo, during_a_backup):
    def on_disk():
        return b"".join(path.read_bytes() for path in kiosk.store.folder.iterdir()).lower()

    kept, gone = kiosk.add(), kiosk.add("urgent", photo("mel"), reference="Zebedee", contact="zq@x")
    clinician, jpeg = kiosk.staff(), cases.image(kiosk.store, gone, 1)
    clinician.answer(gone, note="quixotic")
    pieces = [jpeg[start : start + 16].lower() for start in range(2000, len(jpeg) - 16, 2000)]
    traces = [b"zebedee", b"zq@x", b"quixotic", *pieces]
    assert len([*filter(on_disk().__contains__, traces)]) > len(traces) - 3
    if during_a_backup:
        with kiosk.store.reading() as db:
            db.execute("SELECT * FROM cases").fetchall()
            clinician.send_form(f"/staff/cases/{gone}/delete")
        clinician.get("/staff/queue")
    else:
        clinician.send_form(f"/staff/cases/{gone}/delete")
    assert not [trace for trace in traces if trace in on_disk()]
    assert clinician.get(f"/api/cases/{gone}/photos/1").status_code == 404
    assert clinician.numbers(status="all") == [kept]


@pytest.mark.parametrize("failing", ["add", "get"])
def test_a_fault_logs_no_patient_data(kiosk, monkeypatch, caplog, failing):
    def fail(*arguments, **options):
        raise ValueError("P-" + "1001")

    clinician = kiosk.staff()
    monkeypatch.setattr(cases, failing, fail)
    reply = clinician.submit() if failing == "add" else clinician.get("/staff/cases/X")
    assert reply.status_code == 500 and "Something went wrong" in reply.text
    assert "ValueError" in caplog.text and "P-1001" not in caplog.text + reply.text
