"""The outbox against Medplum's own transaction and validation code."""

import base64
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest
from PIL import Image

from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.store import outbox


@pytest.fixture(scope="module")
def medplum(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs Node.js 20 or later, with npm")
    folder = shutil.copytree(
        Path(__file__).with_name("medplum"), tmp_path_factory.mktemp("m") / "m"
    )
    install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, capture_output=True)
    with subprocess.Popen(["node", "server.js"], cwd=folder, stdout=subprocess.PIPE) as server:
        address = server.stdout.readline().decode().strip()
        with httpx2.Client(
            base_url=address, headers={"Authorization": "Bearer staff"}, trust_env=False, timeout=60
        ) as client:
            yield client
        server.kill()


@pytest.fixture
def linked(start, medplum):
    def linked(secret="s&cret"):
        return start(
            fhir_url=f"{medplum.base_url}/fhir",
            fhir_token_url=f"{medplum.base_url}/token",
            fhir_client_id="kiosk",
            fhir_client_secret=secret,
            fhir_poll_seconds=0.1,
        )

    return linked


def requests_for(medplum, number):
    found = medplum.get(
        "/fhir/ServiceRequest", params={"identifier": f"{codes.CASE_NUMBER}|{number}"}
    )
    return [entry["resource"] for entry in found.json().get("entry", ())]


def test_a_case_of_six_photos_arrives_once_with_live_links(linked, medplum, photo, wait_until):
    grain = Image.effect_noise((4000, 3000), 12).convert("RGB")
    sharp = Image.blend(Image.open(io.BytesIO(photo())).resize(grain.size), grain, 0.3)
    sharp.save(large := io.BytesIO(), "JPEG", quality=90)
    kiosk = linked()
    number = kiosk.add("urgent", large.getvalue(), *(photo("mel", seed) for seed in range(5)))
    wait_until(lambda: outbox.entry(kiosk.store, number)["sent"], 120)
    with kiosk.store.writing() as db:  # As if the last reply had been lost.
        db.execute("UPDATE outbox SET sent = NULL, requests = ''")
    wait_until(lambda: outbox.entry(kiosk.store, number)["sent"], 120)

    (request,) = requests_for(medplum, number)
    parts = [medplum.get(f"/fhir/{link['reference']}").json() for link in request["supportingInfo"]]
    links = set(re.findall(r'"reference": "(.*?)"', json.dumps([request, parts])))
    assert len(links) == 10 and {medplum.get(f"/fhir/{to}").status_code for to in links} == {200}
    first, *others = (part for part in parts if part["resourceType"] == "Media")
    reduced = Image.open(io.BytesIO(base64.b64decode(first["content"]["data"])))
    assert reduced.size == (first["width"], first["height"]) and reduced.width > 1500
    assert [media["width"] for media in others] == [600] * 5


def test_a_report_and_its_letter_come_back_after_the_token_ran_out(linked, medplum, wait_until):
    kiosk = linked()
    number = kiosk.add("routine")
    (request,) = wait_until(lambda: requests_for(medplum, number))
    medplum.get("/expire")
    letter = {"contentType": "application/pdf", "title": "Letter", "data": "JVBERi0="}
    report = {
        "resourceType": "DiagnosticReport",
        "status": "final",
        "code": {"text": "Report"},
        "basedOn": [{"reference": f"ServiceRequest/{request['id']}"}],
        "conclusionCode": [{"coding": [{"system": codes.SNOMED, "code": "93655004"}]}],
        "presentedForm": [letter],
    }
    assert medplum.post("/fhir/DiagnosticReport", json=report).status_code == 201
    (answer,) = wait_until(lambda: kiosk.case(number).answers)
    assert (answer.diagnosis, answer.action) == ("mel", "read_report")
    nurse = kiosk.staff("n", "nurse")
    (link,) = re.findall(r'href="(/api/[^"]*/documents/\w+)"', nurse.get("/staff/answered").text)
    wait_until(lambda: nurse.get(link).content == b"%PDF-")
    exported = kiosk.staff().get(f"/api/cases/{number}/fhir").json()
    assert exported["entry"][-1]["resource"]["presentedForm"] == [letter]
    assert medplum.post("/fhir", json=exported).status_code == 200


def test_a_refusal_is_shown_with_its_reason_and_not_repeated(linked, wait_until, caplog):
    kiosk = linked()
    refused = kiosk.add("urgent", reference="no such patient")
    wait_until(lambda: outbox.stuck(kiosk.store).refused)
    later = kiosk.add()
    wait_until(lambda: outbox.entry(kiosk.store, later)["sent"])
    clinician = kiosk.staff()
    assert "refused these cases" in clinician.get("/staff/queue").text
    assert "This patient is not registered" in clinician.get(f"/staff/cases/{refused}").text
    assert outbox.entry(kiosk.store, refused)["attempts"] == 1 and "registered" not in caplog.text
    clinician.send_form(f"/staff/cases/{refused}/resend")
    wait_until(lambda: outbox.entry(kiosk.store, refused)["attempts"] == 2)


def test_a_wrong_secret_is_an_outage(linked, wait_until):
    kiosk = linked("wrong")
    number = kiosk.add()
    wait_until(lambda: outbox.entry(kiosk.store, number)["attempts"] > 1)
    assert "the OAuth server gave no token" in kiosk.staff().get(f"/staff/cases/{number}").text


def test_a_revised_case_replaces_its_request(linked, medplum, wait_until):
    kiosk = linked()
    kiosk.guest.headers["Visit-Id"] = "one visit, sent twice"
    number = kiosk.add("routine")
    (first,) = wait_until(lambda: requests_for(medplum, number))
    assert kiosk.guest.submit(symptoms="bleeding,growth").json()["number"] == number
    (second,) = wait_until(lambda: [r for r in requests_for(medplum, number) if r != first])
    assert (first["priority"], second["priority"]) == ("routine", "asap")
    assert second["replaces"] == [{"reference": f"ServiceRequest/{first['id']}"}]
