"""The ways in: the kiosk's own page, login and pairing."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.server import access
from edge_runtime.kiosk.server.access import Staff, doorman_of
from edge_runtime.kiosk.server.failures import sentence
from edge_runtime.kiosk.server.rendering import render, station_of
from edge_runtime.kiosk.settings import MAX_PHOTOS
from edge_runtime.kiosk.store import accounts

pages = APIRouter(include_in_schema=False)
api = APIRouter(prefix="/api", tags=["access"])

_STAFF_PAGE = re.compile(r"/staff[\w/-]*", re.ASCII)
_PAIRED_DAYS = 400  # The longest that browsers keep a cookie. Each visit renews it.


class Login(BaseModel):
    name: str = Field("", max_length=200)
    password: str = Field("", max_length=accounts.MAX_PASSWORD)


class Pairing(BaseModel):
    code: str = Field("", max_length=100, description="From `edge-derm kiosk pair`.")


class Token(BaseModel):
    token: str = Field(description="Send it as `Authorization: Bearer TOKEN`.")


@pages.get("/")
async def kiosk_page(request: Request) -> Response:
    await access.submitter(request)
    # Otherwise the browser's Back button would show a patient the staff's lists.
    if visit := await run_in_threadpool(access.visit_of, request, False):
        await run_in_threadpool(accounts.hand_over, visit.station.store, visit.token)
    response = render(request, "intake", most_photos=MAX_PHOTOS)
    if token := request.cookies.get(access.DEVICE_COOKIE):
        access.set_cookie(request, response, access.DEVICE_COOKIE, token, _PAIRED_DAYS)
    return response


@pages.get("/login")
def login_page(request: Request) -> Response:
    return _login_form(request)


@pages.post("/login")
def log_in(
    request: Request,
    login: Annotated[Login, Form()],
    wanted: Annotated[str, Query(alias="next")] = "",
) -> Response:
    try:
        token = doorman_of(request).log_in(request, login.name, login.password)
    except RefusedError as refusal:
        return _login_form(request, refusal.status, sentence(request, refusal))
    response = RedirectResponse(wanted if _STAFF_PAGE.fullmatch(wanted) else "/staff", 303)
    access.set_cookie(request, response, access.SESSION_COOKIE, token)
    return response


@pages.post("/logout")
def log_out(visit: Staff) -> Response:
    end_session(visit)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(access.SESSION_COOKIE)
    return response


@pages.get("/pair")
def pairing_page(request: Request) -> Response:
    return render(request, "pair", problem="")


@pages.post("/pair")
def pair(request: Request, pairing: Annotated[Pairing, Form()]) -> Response:
    try:
        token = doorman_of(request).pair(request, pairing.code)
    except RefusedError as refusal:
        return render(request, "pair", refusal.status, problem=sentence(request, refusal))
    response = RedirectResponse("/", 303)
    access.set_cookie(request, response, access.DEVICE_COOKIE, token, _PAIRED_DAYS)
    return response


@pages.get("/docs")
def api_docs(request: Request) -> Response:
    return render(request, "docs")


@api.post("/login")
def start_session(request: Request, login: Login) -> Token:
    """A token for a member of staff. It ends after 15 idle minutes, or after 12 hours."""
    return Token(token=doorman_of(request).log_in(request, login.name, login.password))


@api.get("/session")
def read_session(visit: Staff) -> accounts.User:
    return visit.user


@api.delete("/session", status_code=204)
def end_session(visit: Staff) -> None:
    accounts.log_out(visit.station.store, visit.token, visit.user.name)


@api.post("/pair")
def pair_device(request: Request, pairing: Pairing) -> Token:
    """A token that hands in photos and cases from the network, and reads nothing."""
    return Token(token=doorman_of(request).pair(request, pairing.code))


def _login_form(request: Request, status: int = 200, problem: str = "") -> Response:
    has_users = bool(accounts.users(station_of(request).store))
    return render(request, "login", status, problem=problem, has_users=has_users)
