"""The queue, answers, blind mode and the summary."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.answers.triage import URGENCY
from edge_runtime.kiosk import clock
from edge_runtime.kiosk.priority import LEVELS
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store import cases, queue
from edge_runtime.kiosk.summary import summarise

HOUR, DAY, NOW = 3600, 86_400, 1_800_000_000
DEFAULTS = Settings(Path())


def listed(store, **filters):
    """Through every page."""
    numbers, after = [], ""
    while after is not None:
        page = queue.page(store, queue.Filters(after=after, limit=3, **filters), DEFAULTS)
        numbers, after = numbers + [case.number for case in page.cases], page.next
    return numbers


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(LEVELS), st.integers(0, 2 * NOW)), max_size=9))
def test_the_order_is_urgency_then_arrival_whatever_the_clock_says(open_shelf, arrivals):
    with tempfile.TemporaryDirectory() as folder, closing(open_shelf(Path(folder))) as shelf:
        added = []
        for level, time in arrivals:
            shelf.clock.now = lambda time=time: time
            added.append((level, shelf.add(level)))
        assert listed(shelf) == [n for _, n in sorted(added, key=lambda case: -URGENCY[case[0]])]
        assert listed(shelf, status="all") == [number for _, number in reversed(added)]
        counted = queue.counts(shelf, DEFAULTS).waiting_by_level
        assert sorted(counted.elements()) == sorted(level for level, _ in arrivals)


def test_the_clock_counts_on_through_a_jump_back(monkeypatch):
    machine = SimpleNamespace(time=lambda: wall, monotonic=lambda: ticks)
    monkeypatch.setattr(clock, "time", machine)
    wall, ticks = 5, 100
    steady = clock.Clock(last_known=NOW)
    readings = []
    for wall, ticks in [  # noqa: B007 (read by `machine`)
        (15, 110),  # Woke in 1970.
        (NOW - HOUR, 120),  # The hour that it last saved.
        (NOW + DAY, 130),  # Set from the network.
        (2 * NOW, 140),
        (NOW + DAY + 20, 150),  # A wrong year, put right.
    ]:
        readings.append(steady.now())
    assert readings == [NOW + 10, NOW + 20, NOW + DAY, 2 * NOW, NOW + DAY + 20]


@pytest.mark.parametrize("most_counted", [2, 100])
def test_each_level_has_its_deadline(shelf, monkeypatch, most_counted):
    monkeypatch.setattr(queue, "MOST_COUNTED", most_counted)
    shelf.clock.now = lambda: NOW
    numbers = [shelf.add(level) for level in LEVELS]
    shelf.answer(shelf.add("urgent"))
    for hours, overdue in [(23, 0), (25, 1), (71, 1), (73, 3), (167, 3), (169, 4), (-30, 4)]:
        shelf.clock.now = lambda hours=hours: NOW + hours * HOUR
        assert listed(shelf, overdue=True) == numbers[:overdue]
        assert listed(shelf, overdue=True, status="all") == numbers[:overdue][::-1]
        assert queue.counts(shelf, DEFAULTS).overdue == min(overdue, most_counted)


@pytest.mark.parametrize("few_matches", [0, 100])
def test_search_and_filters(shelf, monkeypatch, few_matches):
    monkeypatch.setattr(queue, "_FEW_MATCHES", few_matches)
    first = shelf.add("urgent", reference="María José Núñez", contact="+44 7700 900123", site="ear")
    second = shelf.add("routine", reference="MRN001234", contact="a.b@example.org")
    third = shelf.add("routine", reference="山田 太郎", contact="ward 5")
    shelf.answer(third)
    for filters, wanted in [
        ({"q": "nunez MAR"}, [first]),
        ({"q": "7700900"}, [first]),
        ({"q": "1234"}, [second]),
        ({"q": "mrn0012"}, [second]),
        ({"q": second.lower()}, [second]),
        ({"q": "太郎"}, []),
        ({"q": "太郎", "status": "all"}, [third]),
        ({"q": "%"}, []),
        ({"q": "' OR 1=1 --"}, []),
        ({"site": "ear"}, [first]),
        ({"level": "routine"}, [second]),
        ({"status": "answered"}, [third]),
    ]:
        assert listed(shelf, **filters) == wanted, filters


def test_earlier_visits_are_of_the_same_lesion(shelf):
    first = shelf.add(reference="p 1", site="back")
    shelf.add(reference="P1", site="arm"), shelf.add(reference="P2", site="back")
    second = shelf.add(reference="P1", site="back")
    linked = shelf.add(reference="misspelt", site="neck", follows=first.lower().replace("-", " "))
    wanted = {first: [], second: [first], linked: [first], shelf.add(follows="NONE"): []}
    for number, earlier in wanted.items():
        assert [c.number for c in cases.earlier_visits(shelf, cases.get(shelf, number))] == earlier


def test_two_clinicians_saving_at_once_do_not_overwrite_each_other(kiosk):
    number, people = kiosk.add(), [kiosk.staff(f"c{index}") for index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda c: c.answer(number, note=f"note {c.csrf}"), people))
    assert sorted(reply.status_code for reply in replies) == [303, 409, 409, 409]
    (saved,) = kiosk.case(number).answers
    for person, reply in zip(people, replies, strict=True):
        if reply.status_code == 409:
            assert saved.note in reply.text and f"note {person.csrf}</textarea>" in reply.text
        else:  # A double click.
            assert person.answer(number, note=saved.note).status_code == 303
    assert kiosk.case(number).answers == (saved,)


def test_a_slip_in_the_answer_is_caught(kiosk):
    number, clinician = kiosk.add(), kiosk.staff()
    assert "explain in the note" in clinician.answer(number, "mel", "discharge").text
    assert "Choose a diagnosis" in clinician.answer(number, "flu").text
    assert kiosk.case(number).status == "waiting"


def test_the_loop_closes_and_opens_again_for_a_new_answer(kiosk):
    mild, grave = kiosk.add("urgent"), kiosk.add("routine")
    clinician, nurse = kiosk.staff(), kiosk.staff("n", "nurse")

    def to_tell():
        return re.findall(r'<h2 id="who-([\w-]+)"', nurse.get("/staff/answered").text)

    def tell(number, version):
        return nurse.send_form(f"/staff/cases/{number}/told", version=version).status_code

    assert to_tell() == [] and tell(mild, 1) == 409
    clinician.answer(mild), clinician.answer(grave, "mel", "refer_urgently")
    assert to_tell() == [grave, mild] and clinician.numbers() == []
    assert tell(mild, 2) == tell(mild, 2) == 303 and to_tell() == [grave]
    clinician.answer(mild, "bcc", "refer", version=3)
    assert tell(mild, 2) == 409 and to_tell() == [grave, mild]
    assert [answer.diagnosis for answer in kiosk.case(mild).standing] == ["bcc"]


def test_blind_mode_hides_the_model_everywhere_until_the_answer(start):
    kiosk = start(blind=True)
    number, clinician, other = kiosk.add("urgent"), kiosk.staff(), kiosk.staff("other")
    marks = re.compile(r'82%|0\.82|data-triage|"urgent"|"asap"|,urgent,|"gradcams": \[\{"')
    paths = [f"/staff/cases/{number}{end}" for end in ("", "/referral")]
    paths += [f"/api/cases/{number}{end}" for end in ("", "/fhir")]
    paths += ["/staff/queue?status=all", "/api/cases?status=all", "/api/export/cases.csv"]

    def shown(client):
        replies = [client.get(path).raise_for_status() for path in paths]
        return [bool(marks.search(reply.text)) for reply in replies]

    clinician.send_form("/staff/blind", blind="false")
    assert not any(shown(clinician))
    assert not marks.search(clinician.get("/staff/answered?status=waiting").text)
    assert clinician.get("/api/cases?level=urgent").status_code == 403
    assert clinician.get(f"/api/cases/{number}/photos/1/shap").status_code == 403
    clinician.answer(number)
    assert all(shown(clinician)) and not any(shown(other))
    assert kiosk.case(number).answers[0].blind


def test_an_answer_after_a_look_at_the_model_is_not_blind(kiosk):
    clinician, in_the_queue = kiosk.staff(), kiosk.add()
    clinician.get("/staff/queue")
    opened, unseen = kiosk.add(), kiosk.add()
    clinician.get(f"/staff/cases/{opened}")
    clinician.send_form("/staff/blind", blind="true")
    clinician.get("/staff/queue"), clinician.get(f"/staff/cases/{unseen}")
    for number in (in_the_queue, opened, unseen):
        clinician.answer(number)
        assert kiosk.case(number).answers[0].blind == (number == unseen)


def test_shap_says_why_it_cannot_run(kiosk, monkeypatch):
    good, poor, clinician = kiosk.add(), kiosk.add("blurred"), kiosk.staff()

    def refusal(number, position=1):
        return clinician.send_form(f"/api/cases/{number}/photos/{position}/shap").json()["error"]

    assert (refusal(poor), refusal(good, 2)) == ("shap_refused", "no_photo")
    monkeypatch.setattr("edge_runtime.support.extras.find_spec", lambda name: None)
    assert refusal(good) == "shap_missing"
    kiosk.station.model.version = "another"
    assert refusal(good) == "shap_other_model"


def test_the_summary(shelf):
    shelf.clock.now = lambda: NOW
    urgent, missed = [shelf.add("urgent") for _ in range(4)], shelf.add("routine")
    for number, hours, diagnosis in zip(urgent, (1, 2, 30), ("mel", "nv", "unsure"), strict=False):
        shelf.clock.now = lambda hours=hours: NOW + hours * HOUR
        shelf.answer(number, diagnosis, "refer", blind=diagnosis == "nv")
    shelf.answer(urgent[1], "mel", "refer")  # Swayed by the model.
    shelf.answer(missed, "nv"), shelf.answer(missed, "mel", "refer", author="b")
    summary = summarise(cases.every_case(shelf), NOW + 30 * HOUR, DEFAULTS)
    waits = summary.waits["urgent"]
    assert (waits.median, waits.ninetieth) == (2 * HOUR, 30 * HOUR)
    assert (waits.late, waits.waiting, waits.overdue) == (1, 1, 1)
    counts = {kind: (a.disagreed, a.compared) for kind, a in summary.agreement.items()}
    assert counts == {"all": (2, 4), "blind": (1, 1), "sighted": (1, 3)}
    assert summary.differences == {("mel", "nv"): 1, ("nv", "mel"): 1}
    assert summary.missed == [missed]
