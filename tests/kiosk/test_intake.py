import io
import re
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_runtime.answers.triage import URGENCY
from edge_runtime.kiosk.exports import fhir
from edge_runtime.kiosk.forms import SYMPTOMS
from edge_runtime.kiosk.priority import LEVELS, level_for
from edge_runtime.kiosk.store import cases
from edge_runtime.photo import read_upright


def stored(kiosk):
    return list(cases.every_case(kiosk.store))


def test_predict_answers_as_python_does_and_stores_nothing(kiosk, classifier, example):
    def files():
        return {path: path.read_bytes() for path in kiosk.store.folder.glob("*[bl]")}

    before, content = files(), example.read_bytes()
    wanted = classifier.predict(content).to_dict() | {"timing_ms": None}
    for body in ({"content": content}, {"files": {"photo": content}}):
        assert kiosk.guest.post("/api/predict", **body).json() | {"timing_ms": None} == wanted
    assert len(before) == 2 and files() == before


def test_the_check_gives_the_reason_and_no_diagnosis(kiosk, photo):
    kiosk.say("urgent", "blurred")
    good, poor = (kiosk.guest.post("/api/check", content=photo()).json() for _ in range(2))
    assert set(good) == {"flags", "preview"}
    assert (good["flags"], poor["flags"]) == ([], ["blurred"])


@given(st.sampled_from(LEVELS), st.sets(st.sampled_from(SYMPTOMS)), st.sampled_from(SYMPTOMS))
def test_no_symptom_lowers_the_priority(triage, symptoms, another):
    level = level_for(triage, symptoms)
    assert URGENCY[triage] <= URGENCY[level] <= URGENCY[level_for(triage, symptoms | {another})]


@pytest.mark.parametrize(
    ("triage", "symptoms", "level"),
    [
        ("routine", ["itching", "pain"], "routine"),
        ("routine", ["bleeding"], "review"),
        ("routine", ["growth", "change"], "urgent"),
        ("review", ["change"], "urgent"),
        ("unassessable", [], "unassessable"),
        ("unassessable", ["growth"], "urgent"),
    ],
)
def test_each_warning_sign_raises_a_step(triage, symptoms, level):
    assert level_for(triage, symptoms) == level


def test_the_receipt_does_not_tell_routine_from_review(kiosk):
    receipts = {}
    for script in ("urgent", "review", "routine", "blurred"):
        kiosk.say(script)
        receipts[script] = kiosk.guest.submit().json()
        assert re.fullmatch(r"\w{4}-\w{4}", receipts[script].pop("number"))
    assert receipts["review"] == receipts["routine"] == receipts["blurred"]
    assert set(receipts["urgent"]) == {"next_step", "message"}
    assert (receipts["urgent"]["next_step"], receipts["review"]["next_step"]) == (
        "see_nurse",
        "wait",
    )
    assert "within 7 days" in receipts["review"]["message"]
    assert {case.status for case in stored(kiosk)} == {"waiting"}


@pytest.mark.parametrize(
    ("script", "level", "flags"),
    [
        (["routine", "urgent"], "urgent", []),
        (["routine", "blurred"], "review", ["blurred"]),
        (["too_dark", "blurred"], "unassessable", ["too_dark", "blurred"]),
        ([RuntimeError(), MemoryError()], "unassessable", ["model_failed"]),
        (["routine", RuntimeError()], "review", ["model_failed"]),
        ([RuntimeError(), "urgent"], "urgent", ["model_failed"]),
    ],
)
def test_the_worst_photo_decides_and_a_failure_keeps_the_case(kiosk, photo, script, level, flags):
    kiosk.say(*script)
    case = kiosk.case(kiosk.guest.submit(photo(), photo("mel")).json()["number"])
    assert (case.level, case.assessment.flags) == (level, flags)
    assert len(cases.photos(kiosk.store, case.number)) == 2
    assert kiosk.staff().get(f"/staff/cases/{case.number}").status_code == 200


def test_a_model_that_hangs_or_gives_no_number_loses_no_case(start, photo):
    kiosk, release = start(model_seconds=0.3), threading.Event()
    classifier = kiosk.station.model.classifier
    real = classifier.predict(photo())
    classifier.predict = lambda _: replace(real, scores=dict.fromkeys(real.scores, float("nan")))
    assert kiosk.guest.submit().status_code == 201
    classifier.predict = lambda _: release.wait(30)
    assert kiosk.guest.submit().status_code == 201
    assert kiosk.guest.post("/api/predict", content=photo()).json()["error"] == "no_model"
    release.set()
    assert [case.assessment.flags for case in stored(kiosk)] == [["model_failed"]] * 2
    assert kiosk.guest.get("/api/health").json()["status"] == "degraded"


def test_a_damaged_model_file_still_takes_cases(start, tmp_path, photo):
    (model := tmp_path / "broken.tflite").write_bytes(b"broken")
    kiosk = start(model=str(model))
    assert kiosk.guest.post("/api/check", content=photo()).json()["flags"] == []
    assert kiosk.case(kiosk.guest.submit().json()["number"]).level == "unassessable"
    assert "The model is not working" in kiosk.staff().get("/staff/queue").text


def test_a_repeated_submission_makes_one_case(kiosk):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: kiosk.guest.submit(key=""), range(8)))
    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [201]
    assert {reply.json()["number"] for reply in replies} == {stored(kiosk)[0].number}
    # A key that a client uses twice must not swallow another patient's case.
    kiosk.guest.submit(key="k"), kiosk.guest.submit(key="k", reference="P-2")
    assert len(stored(kiosk)) == 3


def test_the_same_photo_long_after_its_answer_is_a_new_case(kiosk):
    number = kiosk.guest.submit(key="").json()["number"]
    kiosk.skip(30 * 86_400)
    assert kiosk.guest.submit(key="").json()["number"] == number
    kiosk.staff().answer(number)
    assert kiosk.case(kiosk.guest.submit(key="").json()["number"]).status == "waiting"


def test_a_stored_photo_is_upright_and_holds_no_metadata(kiosk, tagged_photo):
    number = kiosk.add("review", tagged_photo)
    jpeg = kiosk.staff().get(f"/api/cases/{number}/photos/1").content
    kept = Image.open(io.BytesIO(jpeg))
    assert kept.size == (600, 450) and [name for name, _ in kept.applist] == ["APP0"]
    assert np.abs(np.asarray(kept, float) - read_upright(tagged_photo, 600)).mean() < 1.5
    assert tagged_photo.count(b"SECRET") == 4
    assert not any(b"SECRET" in path.read_bytes() for path in kiosk.store.folder.iterdir())


def test_bad_input_is_named_and_leaves_no_case(kiosk, photo):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", 10_000, 10_000, 8, 2, 0, 0, 0)
    huge = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"")
    submit, post = kiosk.guest.submit, kiosk.guest.post
    broken_form = {
        "content": b"--x\r\nnonsense",
        "headers": {"Content-Type": "multipart/form-data"},
    }
    for reply, cause in [
        (submit(consent="false"), "consent: no case is kept without it"),
        (submit(consent=""), "consent: Field required"),
        (submit(reference=" \x07 "), "reference: "),
        (submit(contact="x" * 121), "contact: "),
        (submit(age="121"), "age: "),
        (submit(site="moon"), "site: "),
        (submit(symptoms="bleding"), "symptoms: "),
        (submit(symptom="bleeding"), "symptom: Extra inputs"),
        (submit(*[photo()] * 7), "from 1 to 6 photos"),
        (submit(photo(), photo()[:3000]), "Photo 2 cannot be used: the file is cut short"),
        (submit(huge), "would take 430 MB, over the limit of 300 MB"),
        (post("/api/cases", json={}), "consent: Field required"),
        (post("/api/cases", **broken_form), "could not be read"),
        (post("/api/predict", content=huge), "would take 430 MB, over the limit of 300 MB"),
        (post("/api/predict"), "the file is empty"),
        (post("/api/predict", files={"a": photo(), "b": photo()}), "exactly one photo"),
        (post("/api/check", content=b"<svg/>"), "not a JPEG"),
    ]:
        assert reply.status_code in (400, 422) and cause in reply.json()["detail"]
    assert not stored(kiosk)


def test_openapi_describes_the_api(kiosk):
    paths = kiosk.guest.get("/openapi.json").json()["paths"]
    form = paths["/api/cases"]["post"]["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert form["required"] == ["consent", "reference", "contact", "age", "sex", "site", "photos"]
    assert paths["/api/cases"]["get"]["security"] == [{"HTTPBearer": []}]
    assert {"/api/predict", "/api/health"} <= set(paths)


@pytest.mark.parametrize(
    ("age", "symptoms", "triage", "level"),
    [
        ("80", "", "urgent", "urgent"),
        ("40", "", "routine", "routine"),
        # The model and the rule each make it `review`, and the two do not add up.
        ("40", "growth", "review", "review"),
    ],
)
def test_the_patient_shifts_the_answer_and_the_clinician_sees_both(
    start, lite_with, age, symptoms, triage, level
):
    melanoma = {"age 80": 6, "age 40": 0, "symptoms growth yes": 3.5}
    terms = {name: [0, 0, 0, 0, term, 0, 0, 0] for name, term in melanoma.items()}
    kiosk = start(model=str(lite_with(context={"dermoscopy": terms})))
    case = kiosk.case(kiosk.add("routine", age=age, symptoms=symptoms))
    assert (case.assessment.triage, case.level) == (triage, level)
    assert case.assessment.photos_alone["triage"] == "routine"
    said = "The photos alone give “Routine”, and Melanocytic naevus first at"
    assert said in kiosk.staff().get(f"/staff/cases/{case.number}").text
    assert said in str(fhir.bundle(kiosk.store, case, kiosk.station.wording))


def test_predict_takes_the_patient_in_its_address(kiosk, photo):
    kiosk.say("routine")
    post = partial(kiosk.guest.post, "/api/predict")
    answer = post(content=photo(), params={"age": 70, "symptoms": "itching,growth"}).json()
    assert (answer["triage"], answer["photos_alone"]["triage"]) == ("review", "routine")
    refused = post(content=photo(), params={"symptoms": "grew"})
    assert (refused.status_code, "symptom grew: give" in refused.text) == (422, True)
    assert post(files={"photo": photo()}, data={"symptoms": "growth"}).status_code == 422
