"""Store and forward, against a local FHIR server that fails and stalls."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.outcome import ACTION_RANKS, WITHDRAWN
from edge_runtime.kiosk.remote.reports import as_answer, request_ids
from edge_runtime.kiosk.store import cases, outbox

FAULTS = ["error", "drop", "portal", "redirect", "partial", "stall", "drip", "lost reply"]


class Remote(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()  # Until `come_up`, it refuses connections.
        self.url = f"http://127.0.0.1:{self.server_port}/fhir"
        self.resources, self.requests, self.faults = {}, [], {"POST": [], "GET": []}
        self.refused_patient, self.is_up, self.ending = None, False, threading.Event()

    def come_up(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        self.is_up = True

    def of_kind(self, kind):
        return [r for r in list(self.resources.values()) if r["resourceType"] == kind]

    def report(self, case, name, **fields):
        self.resources[f"DiagnosticReport/{name}"] = {
            "resourceType": "DiagnosticReport",
            "id": name,
            "status": "final",
            "basedOn": [{"reference": f"ServiceRequest/{case.uuid}"}],
            **fields,
        }

    def polls(self):
        return sum(method == "GET" and "page=" not in path for method, path, _ in self.requests)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.refused_patient and self.server.refused_patient in body:
            self.reply({}, 422)
        else:
            self.answer(lambda: self.transact(json.loads(body)))

    def do_GET(self):
        self.answer(self.search)

    def answer(self, work):
        remote = self.server
        remote.requests.append((self.command, self.path, self.headers["Authorization"]))
        faults = remote.faults[self.command]
        match faults.pop(0) if faults else None:
            case None:
                self.reply(work())
            case "error":
                self.reply({"resourceType": "OperationOutcome"}, 500)
            case "portal":
                self.reply("<html>Log in to the Wi-Fi</html>")
            case "redirect":
                self.reply({}, 307)
            case "partial":
                self.reply({"resourceType": "Bundle", "entry": [{"response": {"status": "201"}}]})
            case "stall":
                remote.ending.wait()
            case "drip":
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
                    while not remote.ending.wait(0.05):
                        self.wfile.write(b"x")
            case "lost reply":
                work()

    def transact(self, bundle):
        """It rewrites no link, and names each resource after its identifier."""
        (entry,) = bundle["entry"]
        request, resource = entry["request"], entry["resource"]
        assert "urn:uuid:" not in json.dumps(resource) and "id" not in resource
        name = request["ifNoneExist"].partition("|")[2]
        self.server.resources.setdefault(
            place := f"{request['url']}/{name}", resource | {"id": name}
        )
        response = {"status": "201 Created", "location": f"{place}/_history/1"}
        return {"resourceType": "Bundle", "entry": [{"response": response}]}

    def search(self):
        """One report a page."""
        query = {name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()}
        wanted, page = query["based-on"].split(","), int(query.get("page", 0))
        reports = self.server.of_kind("DiagnosticReport")
        found = [{"resource": r} for r in reports if r["basedOn"][0]["reference"] in wanted]
        following = (
            f"http://inner.invalid/fhir/DiagnosticReport?{urlencode(query | {'page': page + 1})}"
        )
        links = [{"relation": "next", "url": following}] if found[page + 1 :] else []
        return {"resourceType": "Bundle", "entry": found[page : page + 1], "link": links}

    def reply(self, content, status=200):
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def remote():
    with Remote() as remote:
        yield remote
        remote.ending.set()
        if remote.is_up:
            remote.shutdown()


@pytest.fixture
def linked(start, remote, monkeypatch):
    monkeypatch.setattr("edge_runtime.kiosk.remote.transport._SLOWEST_BYTES_A_SECOND", 10**9)
    settings = {"fhir_poll_seconds": 0.03, "fhir_stall_seconds": 0.6, "fhir_token": "token"}
    return lambda: start(fhir_url=remote.url, **settings)


def coded(system, code):
    return {"coding": [{"system": system, "code": code}]}


def test_a_case_arrives_once_through_every_fault(linked, remote, wait_until, caplog):
    remote.faults["POST"] = list(FAULTS)
    remote.come_up()
    kiosk = linked()
    number = kiosk.add("urgent")
    wait_until(lambda: outbox.entry(kiosk.store, number)["sent"])
    assert outbox.entry(kiosk.store, number)["attempts"] >= len(FAULTS)
    assert [len(remote.of_kind(k)) for k in ("ServiceRequest", "Patient", "Media")] == [1, 1, 1]
    assert all(p.startswith("/fhir") and token == "Bearer token" for _, p, token in remote.requests)
    assert "stalled" in caplog.text and "P-1001" not in caplog.text

    wait_until(remote.polls)
    sent, polls = sum(method == "POST" for method, *_ in remote.requests), remote.polls()
    wait_until(lambda: remote.polls() > polls + 2)
    assert sum(method == "POST" for method, *_ in remote.requests) == sent


def test_the_outbox_outlasts_an_outage_and_a_restart(start, linked, remote, wait_until):
    unlinked = start()
    private = unlinked.add("urgent")
    assert "specialist service" not in unlinked.guest.get("/").text
    unlinked.stop()

    kiosk = linked()
    assert "specialist service" in kiosk.guest.get("/").text
    refused = kiosk.add("urgent", reference="refused")
    routine, deleted, urgent = kiosk.add("routine"), kiosk.add(), kiosk.add("urgent")
    cases.delete(kiosk.store, deleted, "test")
    wait_until(lambda: outbox.stuck(kiosk.store).retried)
    assert "could not be sent" in kiosk.staff().get("/staff/queue").text
    kiosk.stop()

    remote.refused_patient = b'"refused"'
    remote.come_up()
    kiosk = linked()
    wait_until(lambda: not outbox.unsent(kiosk.store))
    assert outbox.stuck(kiosk.store) == (0, [refused])
    assert [r["identifier"][0]["value"] for r in remote.of_kind("ServiceRequest")] == [
        urgent,
        routine,
    ]
    assert outbox.entry(kiosk.store, refused)["problem"] == "HTTP 422"
    assert outbox.entry(kiosk.store, private) is None


def test_reports_come_back_to_their_cases(linked, remote, wait_until):
    kiosk = linked()
    number, drafted, local = kiosk.add("routine"), kiosk.add(), kiosk.add()
    kiosk.staff().answer(local)
    case = kiosk.case(number)
    remote.faults["GET"] = ["error", "stall", "portal"]
    remote.report(kiosk.case(drafted), "draft", status="preliminary")
    remote.report(kiosk.case(drafted), "machine", meta={"security": [codes.MACHINE_MADE]})
    first = [coded(codes.DIAGNOSIS, "nv"), coded(codes.ACTION, "discharge")]
    remote.report(case, "r1", conclusionCode=first, performer=[{"display": "Remote clinic"}])
    remote.come_up()

    (answer,) = wait_until(lambda: kiosk.case(number).answers)
    assert (answer.author, answer.diagnosis, answer.action) == ("Remote clinic", "nv", "discharge")
    nurse = kiosk.staff("n", "nurse")
    nurse.send_form(f"/staff/cases/{number}/told", version=2)
    assert kiosk.case(number).status == "told"

    unknown = [{"coding": [{"system": "urn:other", "code": "1", "display": "Lentigo maligna"}]}]
    remote.report(case, "r1", status="amended", conclusionCode=unknown, conclusion="Excise <now>.")
    wait_until(lambda: kiosk.case(number).status == "answered")
    page = nurse.get("/staff/answered").text
    assert page.index("Read the report now") < page.rindex("No further action")
    assert "Lentigo maligna\nExcise &lt;now&gt;." in page

    remote.report(case, "r1", status="entered-in-error")
    wait_until(lambda: kiosk.case(number).status == "waiting")
    polls = remote.polls()
    wait_until(lambda: remote.polls() > polls + 2)
    assert [len(kiosk.case(n).answers) for n in (number, drafted, local)] == [3, 0, 1]


def test_an_attached_report_reaches_the_reader():
    text = {"contentType": "text/plain", "data": base64.b64encode(b"Excise.").decode()}
    report = {"resourceType": "DiagnosticReport", "id": "r", "status": "final"}
    report["presentedForm"] = [text, {"contentType": "text/html", "title": "Letter"}]
    answer = as_answer(report, ["mel"], 0)
    assert (answer.action, answer.note) == ("read_report", "Excise.\n[Letter text/html]")


KEYS = [
    "coding",
    "system",
    "code",
    "display",
    "text",
    "reference",
    "security",
    "data",
    "contentType",
]
JUNK = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "mel", codes.ACTION, "text/plain", "\ud800é"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)
FIELDS = ["meta", "basedOn", "conclusion", "conclusionCode", "presentedForm", "performer", "status"]


@given(st.dictionaries(st.sampled_from(FIELDS), JUNK))
def test_a_malformed_report_never_reads_as_an_all_clear(fields):
    report = {"resourceType": "DiagnosticReport", "id": "r", "status": "final"} | fields
    assert request_ids(report) == []
    if answer := as_answer(report, ["mel"], 0):
        assert answer.action != WITHDRAWN and ACTION_RANKS[answer.action] == 0
        answer.note.encode()
