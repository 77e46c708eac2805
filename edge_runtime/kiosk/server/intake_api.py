"""The API that needs no login at the kiosk itself. None of it shows a stored case."""

import asyncio
import base64
from functools import partial
from math import ceil
from typing import IO, Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from edge_runtime import __version__
from edge_runtime.answers.patient import Patient
from edge_runtime.answers.triage import PhotoType, Triage
from edge_runtime.errors import EdgeDermError, PhotoError, PhotoTooLargeError
from edge_runtime.kiosk import uploads
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.intake import take_in
from edge_runtime.kiosk.server import bodies
from edge_runtime.kiosk.server.access import submitter, visit_of
from edge_runtime.kiosk.server.rendering import station_of
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import accounts, cases

router = APIRouter(tags=["intake"])


class Predicted(BaseModel, extra="allow"):
    """What `edge-derm infer --json` prints. An `unassessable` photo has no diagnosis."""

    model: str
    top: str | None
    probabilities: dict[str, float] | None
    malignant_probability: float | None
    candidates: list[str] | None
    photo_type: PhotoType | None
    triage: Triage
    flags: list[str]
    advice: str | None
    context: list[str]
    photos_alone: dict[str, Any] | None
    timing_ms: dict[str, float]


class Known(BaseModel):
    """What is known of the patient, as `edge-derm infer` takes it."""

    age: float | None = None
    site: str | None = Field(None, max_length=40)
    symptoms: list[Annotated[str, Field(max_length=100)]] = []


class Checked(BaseModel):
    flags: list[str] = Field(description="Why the photo is poor; empty if it is not.")
    preview: str = Field(description="A small upright copy, as a data URL.")


class Receipt(BaseModel):
    number: str
    next_step: Literal["see_nurse", "wait"]
    message: str = Field(description="The next step, for the patient.")


class Earlier(BaseModel):
    reference: str = Field(max_length=64)
    follows: str = Field(max_length=20)


class Health(BaseModel):
    status: Literal["ok", "degraded", "failing"]
    model: bool = Field(description="Without it, cases are still taken.")
    storage: bool = Field(description="Whether the store has room for new cases.")
    uploads: bool = Field(description="False if uploads lacked room in the last minute.")
    version: str


@router.post(
    "/api/predict", response_model=Predicted, openapi_extra=bodies.described(with_details=False)
)
async def predict(request: Request, known: Annotated[Known, Query()]) -> Response:
    """Classify one photo. Nothing is stored."""
    await submitter(request)
    station = station_of(request)
    try:
        patient = Patient.from_options(known.age, known.site, ",".join(known.symptoms))
    except EdgeDermError as error:
        raise RefusedError(422, "bad_patient", cause=str(error)) from error
    async with bodies.one_photo(request) as photo:
        await run_in_threadpool(_keep_blind, request, photo)
        try:
            with anyio.fail_after(station.settings.model_seconds):
                prediction = await asyncio.wrap_future(station.model.submit(photo))
        except PhotoError as error:
            raise RefusedError(422, "unreadable", cause=error.cause) from error
        except TimeoutError:
            raise RefusedError(503, "no_model") from None
    assert station.model.classifier
    return JSONResponse(station.model.classifier.with_patient(prediction, patient).to_dict())


@router.post("/api/check", openapi_extra=bodies.described(with_details=False))
async def check(request: Request) -> Checked:
    """Say whether a photo is good enough, and nothing of what it shows. Nothing is stored."""
    await submitter(request)
    async with bodies.one_photo(request) as photo:
        limiter = request.app.state.decoders
        return await anyio.to_thread.run_sync(_checked, station_of(request), photo, limiter=limiter)


@router.post("/api/earlier")
async def check_earlier_case(request: Request, earlier: Earlier) -> dict[str, bool]:
    """Whether an earlier case of this number was handed in under this reference."""
    await submitter(request)
    store = station_of(request).store
    known = await run_in_threadpool(cases.belongs_to, store, earlier.follows, earlier.reference)
    return {"known": known}


@router.post(
    "/api/cases",
    status_code=201,
    responses={200: {"model": Receipt, "description": "This submission had already arrived."}},
    openapi_extra=bodies.described(with_details=True),
)
async def submit_case(
    request: Request,
    response: Response,
    idempotency_key: Annotated[
        str, Header(max_length=200, description="Tells apart submissions that are otherwise equal.")
    ] = "",
    visit_id: Annotated[
        str | None,
        Header(min_length=16, max_length=200, description="Sent again, it revises the same case."),
    ] = None,
) -> Receipt:
    """Hand in a case. It is on the disk when this answers, and a repeat gives the same number."""
    actor, station = await submitter(request), station_of(request)
    async with bodies.submission(request) as (details, files):
        case, is_new = await anyio.to_thread.run_sync(
            partial(take_in, station, details, files, idempotency_key, actor, visit_id),
            limiter=request.app.state.decoders,
        )
    response.status_code = 201 if is_new else 200
    # Every other level gets the same words, so that none of them reads as an all-clear.
    step: Literal["see_nurse", "wait"] = "see_nurse" if case.level == "urgent" else "wait"
    days = ceil(station.settings.deadline_hours["routine"] / 24)
    message = station.wording["done"][step].format(days=days)
    return Receipt(number=case.number, next_step=step, message=message)


@router.get("/health", include_in_schema=False)
@router.get("/api/health", responses={503: {"model": Health}})
def health(request: Request, response: Response) -> Health:
    """Answers 503 when cases cannot be kept."""
    station = station_of(request)
    with station.store.reading() as db:
        db.execute("SELECT * FROM tallies").fetchall()
    model, storage = station.model.is_working, station.store.has_room()
    has_room = not request.app.state.connections.is_crowded
    response.status_code = 200 if storage else 503
    return Health(
        status="failing" if not storage else "ok" if model and has_room else "degraded",
        model=model,
        storage=storage,
        uploads=has_room,
        version=__version__,
    )


def _keep_blind(request: Request, photo: IO[bytes]) -> None:
    """A stored photo must not be a way round blind mode, with a login or without."""
    station, visit = station_of(request), visit_of(request, touch=False, for_intake=True)
    if visit and station.is_blind(visit.user):
        raise RefusedError(403, "blind")
    for case in cases.holding(station.store, photo):
        if visit and not station.hides_model(visit.user, case):
            visit.audit("view", case.number)
        elif any(map(station.is_blind, accounts.users(station.store))):
            raise RefusedError(403, "blind")


def _checked(station: Station, photo: IO[bytes]) -> Checked:
    try:
        preview = base64.b64encode(uploads.preview(photo)).decode()
    except PhotoError as error:
        reason = "photo_too_large" if isinstance(error, PhotoTooLargeError) else "unreadable"
        raise RefusedError(422, reason, cause=error.cause) from error
    prediction = station.model.attempt(photo)
    flags = list(prediction.flags) if prediction else []
    return Checked(flags=flags, preview=f"data:image/jpeg;base64,{preview}")
