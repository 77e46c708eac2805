"""What every request passes first: the Host and cross-site checks, and the rate and size limits."""

import asyncio
import errno
import ipaddress
import socket

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.logs import log_fault
from edge_runtime.kiosk.server.connections import Connections, Transfer
from edge_runtime.kiosk.server.failures import refusal_response
from edge_runtime.kiosk.server.limits import Allowance
from edge_runtime.kiosk.settings import Settings

_UPLOAD_PATHS = ("/api/predict", "/api/check", "/api/cases")
_FORM_BYTES = 100_000
_SILENCE_SECONDS = 60
_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, connections: Connections) -> None:
        self._app, self._settings, self._connections = app, settings, connections
        self._requests = Allowance(settings.requests_a_minute, 60, "too_many")
        own = (socket.gethostname(), f"{socket.gethostname()}.local") if settings.on_network else ()
        self._names = {name.lower() for name in ("localhost", settings.host, *own, *settings.names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        is_upload = scope["method"] == "POST" and scope["path"] in _UPLOAD_PATHS
        limit = self._settings.max_upload_mb * 1_000_000 if is_upload else _FORM_BYTES
        caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
            await send(message)

        client, transfer = scope["client"], Transfer(is_upload, is_whole=scope["method"] != "POST")
        try:
            self._admit(scope, limit)
            if not self._connections.begin(client, transfer):
                raise RefusedError(503, "busy")
            await self._app(scope, _bounded(receive, limit, transfer), send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = _as_refusal(error)
            if not has_started:
                await refusal_response(Request(scope), refusal)(scope, receive, send_with_headers)
        finally:
            self._connections.end(client, transfer)

    def _admit(self, scope: Scope, limit: int) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            raise RefusedError(400, "wrong_host")
        if scope["method"] not in ("GET", "HEAD"):
            is_other_origin = headers.get("origin", f"//{host}").lower().partition("//")[2] != host
            if is_other_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
                raise RefusedError(403, "cross_site")
        if not scope["path"].startswith("/static/"):
            self._requests.spend(scope["client"][0])
        if int(headers.get("content-length", 0)) > limit:
            raise _too_large(limit)

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot own an address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or self._settings.on_network
        except ValueError:
            return False


def _bounded(receive: Receive, limit: int, transfer: Transfer) -> Receive:
    """For a body that does not declare its length, or that stops coming."""

    async def bounded() -> Message:
        try:
            seconds = None if transfer.is_whole else _SILENCE_SECONDS
            message = await asyncio.wait_for(receive(), seconds)
        except asyncio.TimeoutError:
            raise RefusedError(408, "stalled") from None
        transfer.size += len(message.get("body", b""))
        transfer.is_whole = not message.get("more_body")
        if transfer.size > limit:
            raise _too_large(limit)
        return message

    return bounded


def _too_large(limit: int) -> RefusedError:
    return RefusedError(413, "too_large", megabytes=f"{limit / 1e6:g}")


def _as_refusal(error: Exception) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return RefusedError(507, "disk_full")
    log_fault("A request failed", error)
    return RefusedError(500, "fault")
