"""One case: see it, answer it, print it, delete it."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Draft, Opinion
from edge_runtime.kiosk.outcome import Answer
from edge_runtime.kiosk.server.access import Clinician, Staff, Visit
from edge_runtime.kiosk.server.cases_api import open_case
from edge_runtime.kiosk.server.failures import sentence
from edge_runtime.kiosk.server.rendering import render
from edge_runtime.kiosk.store import answers, audit, cases, drafts, outbox, queue

router = APIRouter(prefix="/staff", include_in_schema=False)


@router.get("/next")
def next_case(visit: Clinician) -> Response:
    first = queue.page(visit.station.store, queue.Filters(limit=1), visit.station.settings).cases
    return RedirectResponse(f"/staff/cases/{first[0].number}" if first else "/staff/queue", 303)


@router.get("/cases/{number}")
def case_page(request: Request, visit: Clinician, number: str, saved: bool = False) -> Response:
    return _case_page(request, visit, number, saved=saved)


@router.post("/cases/{number}")
def answer_case(
    request: Request, visit: Clinician, number: str, opinion: Annotated[Opinion, Form()]
) -> Response:
    station, name = visit.station, visit.user.name
    store = station.store
    case = cases.get(store, number)
    has_seen = audit.may_have_seen_model(store, name, case.number)
    is_blind = station.hides_model(visit.user, case) and not has_seen
    fields = opinion.model_dump(exclude={"version"})
    try:
        if opinion.diagnosis not in station.diagnoses:
            raise RefusedError(422, "no_diagnosis")
        malignant = opinion.diagnosis in station.malignant
        answer = Answer(store.clock.now(), name, **fields, blind=is_blind, malignant=malignant)
        if answer.is_malignant and answer.action in ("monitor", "discharge") and not answer.note:
            raise RefusedError(422, "note_needed")  # More often a slip of the finger than meant.
        answers.record(store, case.number, answer, opinion.version)
    except RefusedError as refusal:  # What they wrote stays in the form.
        problem = sentence(request, refusal)
        return _case_page(request, visit, number, refusal.status, problem=problem, draft=opinion)
    return RedirectResponse(f"/staff/cases/{case.number}?saved=1", 303)


@router.post("/cases/{number}/draft", status_code=204)
def keep_draft(visit: Clinician, number: str, draft: Annotated[Draft, Form()]) -> None:
    drafts.keep(visit.station.store, number, visit.user.name, draft)


@router.post("/cases/{number}/resend")
def resend_case(visit: Clinician, number: str) -> Response:
    number = cases.get(visit.station.store, number).number
    outbox.try_again(visit.station.store, number)
    visit.station.has_mail.set()
    return RedirectResponse(f"/staff/cases/{number}", 303)


@router.get("/cases/{number}/referral")
def referral_page(request: Request, visit: Staff, number: str) -> Response:
    case, is_hidden = open_case(visit, number, "referral")
    photos = cases.photos(visit.station.store, case.number)
    return render(request, "referral", visit=visit, case=case, hidden=is_hidden, photos=photos)


@router.post("/cases/{number}/delete")
def delete_case(visit: Clinician, number: str) -> Response:
    cases.delete(visit.station.store, number, visit.user.name)
    return RedirectResponse("/staff/queue?done=deleted", 303)


def _case_page(
    request: Request,
    visit: Visit,
    number: str,
    status: int = 200,
    *,
    saved: bool = False,
    problem: str = "",
    draft: Draft | None = None,
) -> Response:
    store = visit.station.store
    case, is_hidden = open_case(visit, number, "view")
    photos = cases.photos(store, case.number)
    unsaved = draft or drafts.find(store, case.number, visit.user.name)
    own = (answer for answer in case.standing if answer.source == ("user", visit.user.name))
    return render(
        request,
        "case",
        status,
        visit=visit,
        case=case,
        hidden=is_hidden,
        photos=photos,
        gradcams=[{} if is_hidden else photo.gradcam for photo in photos],
        earlier=[(v, cases.photos(store, v.number)) for v in cases.earlier_visits(store, case)],
        outbox=outbox.entry(store, case.number),
        trail=list(audit.entries(store, case.number)),
        saved=saved,
        problem=problem,
        draft=unsaved or next(own, None),
        is_restored=bool(unsaved and not draft),
    )
