"""The API that reads cases. All of it needs a login."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from edge_runtime.answers.triage import Triage
from edge_runtime.kiosk.clock import local_time
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.outcome import Answer, Outcome
from edge_runtime.kiosk.records import Assessment, Case, Status
from edge_runtime.kiosk.server.access import Clinician, Staff, Visit
from edge_runtime.kiosk.settings import MAX_PHOTOS
from edge_runtime.kiosk.store import cases, documents, queue

router = APIRouter(prefix="/api/cases", tags=["cases"])
Position = Annotated[int, Path(ge=1, le=MAX_PHOTOS, description="Of the photo, from 1.")]


class Listed(BaseModel):
    number: str
    received: datetime
    status: Status
    overdue: bool
    details: Details
    level: Triage | None = Field(description="Null in blind mode, as is `assessment`.")
    assessment: Assessment | None
    answers: list[Answer]
    outcome: Outcome | None = Field(description="What the standing answers come to.")


class Listing(BaseModel):
    cases: list[Listed]
    next: str | None = Field(description="Pass it as `after` for the next page.")


def page_for(visit: Visit, filters: queue.Filters) -> queue.Page:
    station = visit.station
    is_blind = station.is_blind(visit.user)
    if filters.level and is_blind:
        raise RefusedError(403, "blind")
    visit.audit("list_without_model" if is_blind else "list")
    return queue.page(station.store, filters, station.settings)


def open_case(visit: Visit, number: str, event: str) -> tuple[Case, bool]:
    """The case, and whether the model's answer must stay hidden. The look goes in the audit."""
    case = cases.get(visit.station.store, number)
    is_hidden = visit.station.hides_model(visit.user, case)
    visit.audit(f"{event}_without_model" if is_hidden else event, case.number)
    return case, is_hidden


@router.get("")
def list_cases(visit: Clinician, filters: Annotated[queue.Filters, Query()]) -> Listing:
    """The queue: by urgency, and then by waiting time."""
    page = page_for(visit, filters)
    return Listing(cases=[_listed(visit, case) for case in page.cases], next=page.next)


@router.get("/{number}")
def read_case(visit: Clinician, number: str) -> Listed:
    return _listed(visit, open_case(visit, number, "view")[0])


@router.delete("/{number}", status_code=204)
def delete_case(visit: Clinician, number: str) -> None:
    """Remove a case with its photos."""
    cases.delete(visit.station.store, number, visit.user.name)


@router.get("/{number}/photos/{position}", response_class=Response)
def read_photo(visit: Staff, number: str, position: Position) -> Response:
    """A JPEG."""
    number = cases.get(visit.station.store, number).number
    jpeg = cases.image(visit.station.store, number, position)
    visit.audit("view_photo", number)
    return Response(jpeg, media_type="image/jpeg")


@router.get("/{number}/documents/{key}", response_class=Response)
def read_document(visit: Staff, number: str, key: str) -> Response:
    """A file that came with a remote report. An answer's `documents` has the keys."""
    number = cases.get(visit.station.store, number).number
    if not (document := documents.find(visit.station.store, number, key)):
        raise RefusedError(404, "no_document")
    visit.audit("view_document", number)
    name = number + documents.SUFFIXES[document.media_type]
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(document.content, headers=headers, media_type=document.media_type)


@router.post("/{number}/photos/{position}/shap", status_code=202)
def request_shap(visit: Clinician, number: str, position: Position) -> dict[str, Any]:
    """Start SHAP for the case's top diagnosis. Follow it with GET."""
    case = _unblinded(visit, number)
    visit.station.explainer.request(case, position)
    visit.audit("shap", case.number)
    return visit.station.explainer.state((case.number, position))


@router.get("/{number}/photos/{position}/shap")
def read_shap(visit: Clinician, number: str, position: Position) -> dict[str, Any]:
    """`state` is none, running, failed, or done with `label` and a grid of `values`."""
    case = _unblinded(visit, number)
    state = visit.station.explainer.state((case.number, position))
    if state["state"] == "done":
        visit.audit("shap", case.number)
    return state


def _unblinded(visit: Visit, number: str) -> Case:
    case = cases.get(visit.station.store, number)
    if visit.station.hides_model(visit.user, case):
        raise RefusedError(403, "blind")
    return case


def _listed(visit: Visit, case: Case) -> Listed:
    station = visit.station
    is_hidden = station.hides_model(visit.user, case)
    return Listed(
        number=case.number,
        received=local_time(case.received),
        status=case.status,
        overdue=queue.is_overdue(case, station.store.clock.now(), station.settings),
        details=case.details,
        level=None if is_hidden else case.level,
        assessment=None if is_hidden else case.assessment,
        answers=list(case.answers),
        outcome=case.outcome,
    )
