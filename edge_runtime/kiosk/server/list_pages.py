"""The queue, the nurse's list and the summary."""

import base64
from contextlib import suppress
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.records import Status
from edge_runtime.kiosk.server.access import Clinician, Staff
from edge_runtime.kiosk.server.cases_api import page_for
from edge_runtime.kiosk.server.rendering import render
from edge_runtime.kiosk.store import accounts, answers, cases, outbox, queue
from edge_runtime.kiosk.summary import summarise

router = APIRouter(prefix="/staff", include_in_schema=False)

_PERIODS = (7, 30, 365, 0)
Saved = Literal["", "deleted"]


class Shown(queue.Filters):
    done: Saved = ""
    """What the page before this one did."""


class ToTell(Shown):
    status: Status | Literal["all"] = "answered"
    case: str = ""
    """The one that was just marked as told."""


@router.get("")
def home(visit: Staff) -> Response:
    is_clinician = visit.user.role == "clinician"
    return RedirectResponse("/staff/queue" if is_clinician else "/staff/answered", 303)


@router.get("/queue")
def queue_page(request: Request, visit: Clinician, filters: Annotated[Shown, Query()]) -> Response:
    store, page = visit.station.store, page_for(visit, filters)
    # Inside the page: one request and one audit entry, in place of one for each case.
    thumbnails = {}
    for case in page.cases:
        with suppress(RefusedError):  # Deleted a moment ago.
            jpeg = cases.image(store, case.number, 1, "thumbnail")
            thumbnails[case.number] = base64.b64encode(jpeg).decode()
    return render(
        request,
        "queue",
        visit=visit,
        filters=filters,
        page=page,
        next_query=_next_query(filters, page),
        thumbnails=thumbnails,
        counts=queue.counts(store, visit.station.settings),
        stuck=outbox.stuck(store),
        retracted=cases.retracted(store),
    )


@router.get("/answered")
def answered_page(request: Request, visit: Staff, filters: Annotated[ToTell, Query()]) -> Response:
    store = visit.station.store
    stamp, page, marked = answers.latest_stamp(store), page_for(visit, filters), None
    with suppress(RefusedError):
        marked = cases.get(store, filters.case)
    is_first_page = filters.status == "answered" and not (filters.q or filters.after)
    return render(
        request,
        "answered",
        stamp=stamp,
        marked=marked,
        retracted=cases.retracted(store) if is_first_page else [],
        visit=visit,
        filters=filters,
        page=page,
        next_query=_next_query(filters, page),
        counts=queue.counts(visit.station.store, visit.station.settings),
    )


@router.post("/cases/{number}/told")
def mark_told(visit: Staff, number: str, version: Annotated[int, Form()]) -> Response:
    answers.mark_told(visit.station.store, number, visit.user.name, version)
    return RedirectResponse(f"/staff/answered?{urlencode({'case': number})}", 303)


@router.post("/cases/{number}/untold")
def undo_told(visit: Staff, number: str, version: Annotated[int, Form()]) -> Response:
    answers.undo_told(visit.station.store, number, visit.user.name, version)
    return RedirectResponse("/staff/answered", 303)


@router.post("/blind")
def choose_blind_mode(visit: Clinician, blind: Annotated[bool, Form()]) -> Response:
    accounts.set_blind(visit.station.store, visit.user.name, blind)
    return RedirectResponse("/staff/queue", 303)


@router.get("/summary")
def summary_page(
    request: Request, visit: Clinician, days: Annotated[int, Query(ge=0, le=36_500)] = 30
) -> Response:
    station = visit.station
    now = station.store.clock.now()
    visit.audit("summary_without_model" if station.is_blind(visit.user) else "summary")
    every = cases.every_case(station.store, since=now - days * 86_400 if days else 0)
    recent = (case for case in every if not station.hides_model(visit.user, case))
    return render(
        request,
        "summary",
        visit=visit,
        days=days,
        periods=_PERIODS,
        summary=summarise(recent, now, station.settings),
    )


def _next_query(filters: Shown, page: queue.Page) -> str:
    chosen = filters.model_dump(exclude_defaults=True, exclude={"done", "case"})
    return urlencode(chosen | {"after": page.next})
