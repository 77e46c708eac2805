"""A refusal as JSON for the API, and as a page for people."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.logs import log
from edge_runtime.kiosk.server.rendering import render, station_of


class Problem(BaseModel):
    error: str = Field(description="A fixed name for the cause.")
    detail: str = Field(description="The cause in words.")


def sentence(request: Request, refusal: RefusedError) -> str:
    return station_of(request).wording["errors"][refusal.reason].format(**refusal.values)


def invalid(errors: Sequence[Mapping[str, Any]]) -> RefusedError:
    """Names the fields, and never repeats what was typed in them."""
    causes = []
    for error in errors:
        field = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "body")
        causes.append(f"{field[:40]}: {error['msg'].removeprefix('Value error, ')}")
    return RefusedError(422, "invalid", cause="; ".join(causes[:10]))


def refusal_response(request: Request, refusal: RefusedError) -> Response:
    if refusal.status == 507:
        log.error("%s", refusal)
    path, detail = request.scope["path"], sentence(request, refusal)
    response: Response
    # A download link that fails is seen by a person, although it leads into the API.
    is_opened = request.headers.get("sec-fetch-mode") == "navigate" and refusal.status != 401
    if (path.startswith("/api/") and not is_opened) or path == "/health":
        response = JSONResponse({"error": refusal.reason, "detail": detail}, refusal.status)
    elif refusal.reason == "login_needed":
        has_page = request.method == "GET" or re.fullmatch(r"/staff/cases/[^/]+", path)
        query = f"?{urlencode({'next': path})}" if has_page else ""
        return RedirectResponse(f"/login{query}", 303)
    elif refusal.reason == "pairing_needed":
        return RedirectResponse("/pair", 303)
    else:
        home = "/staff" if path.startswith(("/staff/", "/api/")) else "/"
        response = render(request, "problem", refusal.status, problem=detail, home=home)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if refusal.status in (429, 503):
        response.headers["Retry-After"] = str(refusal.values.get("seconds", 2))
    return response


async def reword(request: Request, error: Exception) -> Response:
    """FastAPI's own refusals, in the kiosk's form."""
    if isinstance(error, RequestValidationError):
        return refusal_response(request, invalid(error.errors()))
    assert isinstance(error, HTTPException)
    if isinstance(error.__cause__, RefusedError):
        return refusal_response(request, error.__cause__)
    reason = {404: "no_page", 405: "wrong_method"}.get(error.status_code, "malformed")
    response = refusal_response(request, RefusedError(error.status_code, reason))
    response.headers.update(error.headers or {})
    return response
