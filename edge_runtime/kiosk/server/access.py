"""Who is asking, and what they may do."""

import secrets
import threading
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.server.limits import Allowance
from edge_runtime.kiosk.server.rendering import station_of
from edge_runtime.kiosk.settings import is_loopback
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import accounts, audit, devices
from edge_runtime.kiosk.store.accounts import User

SESSION_COOKIE, DEVICE_COOKIE = "edge_derm_session", "edge_derm_device"
LOCAL_KIOSK = "(kiosk)"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")
_BEARER = HTTPBearer(auto_error=False, description="From /api/login or /api/pair.")
_LOCKOUT_SECONDS, _PAUSE_SECONDS = 900, 2


@dataclass(frozen=True)
class Visit:
    """A request by a member of staff."""

    station: Station
    user: User
    token: str

    @property
    def csrf(self) -> str:
        return accounts.digest(f"csrf {self.token}")

    def audit(self, event: str, subject: str = "") -> None:
        audit.record(self.station.store, self.user.name, event, subject)


class Doorman:
    """Logins and pairings. Only failures count against a name."""

    def __init__(self, station: Station) -> None:
        self._store = station.store
        self._limits = [Allowance(count, _LOCKOUT_SECONDS, "locked") for count in (5, 30)]
        self._by_address = Allowance(30, 30 * _PAUSE_SECONDS, "locked")
        self._pausing = threading.Lock()

    def log_in(self, request: Request, name: str, password: str) -> str:
        keys = self._spend(request, name.strip().casefold())
        return self._refunded(keys, accounts.log_in(self._store, name, password))

    def pair(self, request: Request, code: str) -> str:
        keys = self._spend(request, "(pairing)")
        return self._refunded(keys, devices.pair(self._store, code))

    def _spend(self, request: Request, name: str) -> list[object]:
        """Paid beforehand, so that guesses made all at once count too."""
        address = request.scope["client"][0]
        keys: list[object] = [(address, name), name]
        self._slow_down(address)
        for limit, key in zip(self._limits, keys, strict=True):
            limit.spend(key)
        return keys

    def _slow_down(self, address: str) -> None:
        """Staff share a screen, so guesses under other names may delay a login but not stop it."""
        try:
            self._by_address.spend(address)
        except RefusedError:
            if not self._pausing.acquire(blocking=False):
                raise
            try:
                time.sleep(_PAUSE_SECONDS)
                self._by_address.spend(address)
            finally:
                self._pausing.release()

    def _refunded(self, keys: list[object], token: str) -> str:
        for limit, key in zip(self._limits, keys, strict=True):
            limit.spend(key, -1)
        return token


def doorman_of(request: Request) -> Doorman:
    doorman: Doorman = request.app.state.doorman
    return doorman


def set_cookie(request: Request, response: Response, name: str, token: str, days: int = 0) -> None:
    is_tls = request.scope["scheme"] == "https"
    lifetime = days * 86_400 or None
    response.set_cookie(name, token, lifetime, secure=is_tls, httponly=True, samesite="strict")


def visit_of(request: Request, touch: bool = True, for_intake: bool = False) -> Visit | None:
    station, token = station_of(request), _token(request, SESSION_COOKIE)
    user = accounts.user_for(station.store, token, touch, for_intake) if token else None
    return Visit(station, user, token) if user else None


async def submitter(request: Request) -> str:
    """Who may hand in a photo: anyone at this machine, or else a paired kiosk or staff."""
    is_relayed = any(name in request.headers for name in _PROXY_HEADERS)
    is_here = is_loopback(request.scope["client"][0]) and not is_relayed
    if is_here and not station_of(request).settings.on_network:
        return LOCAL_KIOSK
    return await run_in_threadpool(_remote_submitter, request)


async def _staff(request: Request, _: Annotated[object, Security(_BEARER)]) -> Visit:
    # A page that refreshes itself must not keep an abandoned session alive.
    touch = "x-background" not in request.headers
    if (visit := await run_in_threadpool(visit_of, request, touch)) is None:
        raise RefusedError(401, "login_needed")
    if request.method not in ("GET", "HEAD") and not _bearer(request):
        given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not secrets.compare_digest(str(given).encode(errors="replace"), visit.csrf.encode()):
            raise RefusedError(403, "stale_form")
    return visit


Staff = Annotated[Visit, Depends(_staff)]


async def _clinician(visit: Staff) -> Visit:
    if visit.user.role != "clinician":
        raise RefusedError(403, "clinicians_only")
    return visit


Clinician = Annotated[Visit, Depends(_clinician)]


def _remote_submitter(request: Request) -> str:
    if name := devices.name_for(station_of(request).store, _token(request, DEVICE_COOKIE)):
        return devices.actor_for(name)
    if visit := visit_of(request, for_intake=True):
        return visit.user.name
    raise RefusedError(401, "pairing_needed")


def _bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _token(request: Request, cookie: str) -> str:
    return _bearer(request) or request.cookies.get(cookie, "")
