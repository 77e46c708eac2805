"""What a case's record says: its outcome, what the patient was told, drafts and revisions."""

import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.forms import ACTIONS
from edge_runtime.kiosk.outcome import ACTION_RANKS, WITHDRAWN, Answer, outcome_of
from edge_runtime.kiosk.remote.reports import as_answer
from edge_runtime.kiosk.server.rendering import isolated
from edge_runtime.kiosk.store import accounts, answers, cases, queue

OPINIONS = st.tuples(
    st.sampled_from(["nv", "bcc", "mel", "unsure"]), st.sampled_from(ACTIONS), st.booleans()
)


@given(st.lists(OPINIONS, min_size=1, max_size=4))
def test_histology_leads_then_a_cancer_and_the_most_pressing_action_stands(opinions):
    said = [Answer(0, str(n), d, a, histology=h) for n, (d, a, h) in enumerate(opinions)]
    outcome, backwards = outcome_of(said), outcome_of(said[::-1])
    proven = [each for each in said if each.histology and each.diagnosis != "unsure"]
    named = {each.diagnosis for each in proven or said}
    assert outcome.lead.diagnosis == next(d for d in ("mel", "bcc", "nv", "unsure") if d in named)
    assert ACTION_RANKS[outcome.action] == min(ACTION_RANKS[each.action] for each in said)
    assert (backwards.lead.diagnosis, backwards.action) == (outcome.lead.diagnosis, outcome.action)


def test_every_view_leads_with_the_melanoma(kiosk):
    number, first, second = kiosk.add(), kiosk.staff("a"), kiosk.staff("b")
    first.answer(number, "bkl", "refer")
    second.answer(number, "mel", "refer", version=2, histology="true")
    for path in ("/staff/answered", f"/staff/cases/{number}/referral"):
        page = kiosk.staff(f"n{len(path)}", "nurse").get(path).text
        assert page.index("answers differ") < page.index("Melanoma") < page.index("Benign kerat")
    (row,) = csv.DictReader(io.StringIO(first.get("/api/export/cases.csv").text))
    said = [row[name] for name in ("diagnosis", "histology", "disputed", "other_answers")]
    assert said == ["mel", "True", "True", "a: bkl, refer"]
    entries = first.get(f"/api/cases/{number}/fhir").json()["entry"]
    reports = [entry["resource"]["conclusionCode"][0]["text"] for entry in entries[-2:]]
    assert reports == ["Melanoma", "Benign keratosis"]
    assert first.get(f"/api/cases/{number}").json()["outcome"]["lead"]["diagnosis"] == "mel"


def test_a_correction_says_what_the_patient_was_told(kiosk):
    number, clinician, nurse = kiosk.add(), kiosk.staff(), kiosk.staff("n", "nurse")
    clinician.answer(number, "nv", "discharge")
    nurse.send_form(f"/staff/cases/{number}/told", version=2)
    clinician.answer(number, "mel", "refer_urgently", version=3)
    page = nurse.get("/staff/answered").text
    assert "n told them" in page and "Melanocytic naevus · No further action" in page
    assert nurse.send_form(f"/staff/cases/{number}/untold", version=3).status_code == 409


def test_a_withdrawn_all_clear_alerts_the_nurse_and_the_clinician(kiosk):
    number, urgent, nurse = kiosk.add("routine"), kiosk.add("urgent"), kiosk.staff("n", "nurse")
    all_clear = Answer(0, "Remote", "nv", "discharge", report="r")
    answers.record_report(kiosk.store, number, all_clear)
    nurse.send_form(f"/staff/cases/{number}/told", version=2)
    answers.record_report(kiosk.store, number, replace(all_clear, action=WITHDRAWN))
    clinician = kiosk.staff()
    assert "Tell the patient not to rely on it" in nurse.get("/staff/answered").text
    assert "has since been withdrawn" in clinician.get("/staff/queue").text
    assert clinician.numbers() == [number, urgent]
    nurse.send_form(f"/staff/cases/{number}/told", version=4)
    assert "Nobody is waiting" in nurse.get("/staff/answered").text
    assert clinician.numbers() == [number, urgent]
    nurse.send_form(f"/staff/cases/{number}/untold", version=5)
    assert [case.number for case in cases.retracted(kiosk.store)] == [number]


def test_answering_again_starts_from_one_s_own_answer(kiosk):
    number, clinician = kiosk.add(), kiosk.staff()
    clinician.answer(number, "mel", "refer", note="Breslow 0.4", histology="true")
    late = clinician.send_form(f"/staff/cases/{number}/draft", note="stale", version=1)
    own, other = (c.get(f"/staff/cases/{number}").text for c in (clinician, kiosk.staff("b")))
    for filled in ('"mel" selected', "Breslow 0.4</textarea>", 'value="true" checked'):
        assert (filled in own, filled in other, late.status_code) == (True, False, 409)


@pytest.mark.parametrize("label", ["scc", "merkel"])
def test_dismissing_any_cancer_needs_a_note(kiosk, label):
    kiosk.station.diagnoses += ("merkel",)
    kiosk.station.malignant += ("merkel",)
    assert kiosk.staff().answer(kiosk.add(), label, "discharge").status_code == 422


def concept(system, code, display=None, text=None):
    return {"coding": [{"system": system, "code": code, "display": display}], "text": text}


@pytest.mark.parametrize(
    ("system", "code", "words", "diagnosis", "is_kept"),
    [
        (codes.DIAGNOSIS, "nv", {"text": "Melanocytic naevus"}, "nv", False),
        (codes.DIAGNOSIS, "nv", {"text": "Excise if it grows"}, "nv", True),
        (codes.SNOMED, "1", {"display": "Malignant melanoma of skin (disorder)"}, "mel", True),
        (codes.SNOMED, "2", {"display": "History of melanoma"}, "unsure", True),
    ],
)
def test_a_report_loses_none_of_its_words(system, code, words, diagnosis, is_kept):
    report = {"resourceType": "DiagnosticReport", "id": "r", "status": "final"}
    report["conclusionCode"] = [concept(system, code, **words), concept(codes.ACTION, "refer")]
    answer = as_answer(report, ["mel", "nv"], 0)
    note = "".join(words.values()) * is_kept
    assert (answer.diagnosis, answer.action, answer.note) == (diagnosis, "refer", note)


def test_an_edited_resend_revises_its_visit_s_case(kiosk, photo):
    kiosk.guest.headers["Visit-Id"] = "0123456789abcdef"
    number = kiosk.add("routine")
    reply = kiosk.guest.submit(photo(), photo("mel"), contact="555", symptoms="bleeding,growth")
    assert (reply.json()["number"], reply.json()["next_step"]) == (number, "see_nurse")
    (case,) = cases.every_case(kiosk.store)
    assert (case.level, case.version, len(cases.photos(kiosk.store, number))) == ("urgent", 2, 2)
    assert [kiosk.staff(q).numbers(q=q) for q in ("555", "07700")] == [[number], []]
    assert queue.counts(kiosk.store, kiosk.station.settings).waiting_by_level["routine"] == 0


def test_another_patient_s_case_is_not_called_the_same_lesion(kiosk, photo):
    first = kiosk.add("blurred", photo(), photo("mel"), reference="P-1")
    for reference, known in (("p-1", True), ("P-2", False)):
        asked = {"reference": reference, "follows": first.lower()}
        assert kiosk.guest.post("/api/earlier", json=asked).json() == {"known": known}
    page = kiosk.staff().get(f"/staff/cases/{kiosk.add(reference='P-2', follows=first)}").text
    page = page.partition("<body")[2]
    assert "Same lesion" not in page and "may be another person" in page
    assert f"{first}/photos/2" in page and "Blurred" in page


def test_a_number_is_found_and_shown_however_it_is_spaced(kiosk):
    number = kiosk.add(contact="07700900123")
    assert kiosk.staff().numbers(q="077 00 900 123") == [number]
    assert isolated("<هاتف +44 77 00") == '<bdi>&lt;هاتف <bdo dir="ltr">+44 77 00</bdo></bdi>'


def test_the_summary_lists_every_difference_with_missed_cancers_first(kiosk):
    clinician = kiosk.staff()
    others = ("bkl", "df", "vasc", "other_benign", "nv", "bcc", "scc", "akiec")
    for triage, diagnosis in [*(("urgent", d) for d in others * 2), ("routine", "mel")]:
        clinician.answer(kiosk.add(triage), diagnosis, "refer")
    table = clinician.get("/staff/summary").text.partition("Where they differed")[2]
    rows = table.partition("</table>")[0].split("<tr><td>")[1:]
    assert len(rows) == 9 and rows[0].startswith("Melanocytic naevus</td><td>Melanoma")


def test_blind_mode_holds_in_the_summary_and_in_predict(kiosk):
    blind, number = kiosk.staff("blind"), kiosk.add("routine")
    accounts.set_blind(kiosk.store, "blind", True)
    kiosk.staff("colleague").answer(number, "mel", "refer")
    summary = blind.get("/staff/summary").text
    assert number not in summary and "Melanocytic naevus" not in summary
    stored = blind.get(f"/api/cases/{number}/photos/1").content
    for client in (blind, kiosk.guest):
        assert client.post("/api/predict", content=stored).json()["error"] == "blind"
    blind.answer(number, "mel", "refer", version=2)
    assert kiosk.case(number).answers[-1].blind and number in blind.get("/staff/summary").text


def test_an_answer_after_an_unblinded_summary_is_not_blind(kiosk):
    number, clinician = kiosk.add(), kiosk.staff()
    clinician.get("/staff/summary")
    accounts.set_blind(kiosk.store, "clinician-a", True)
    clinician.answer(number)
    assert not kiosk.case(number).answers[0].blind
