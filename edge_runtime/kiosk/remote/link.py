"""Requests to the FHIR server. Each has a deadline, and none goes to any other address."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import httpx2

from edge_runtime.kiosk.exports.fhir import Json
from edge_runtime.kiosk.forms import plain_text
from edge_runtime.kiosk.remote.credentials import Credentials
from edge_runtime.kiosk.remote.transport import LinkError, Reply, exchange
from edge_runtime.kiosk.settings import Settings

_MAX_PAGES = 50
_MAX_REASON = 300
_FHIR_JSON = "application/fhir+json"
_OF_THE_WHOLE_LINK = (401, 429, 502, 503)
_WORTH_REPEATING = (401, 408, 409, 425, 429)
ID = r"[A-Za-z0-9.-]{1,64}"


class Link:
    def __init__(self, settings: Settings) -> None:
        assert settings.fhir_url is not None
        self._base = httpx2.URL(settings.fhir_url.rstrip("/"))
        self._stall_seconds = settings.fhir_stall_seconds
        self._credentials = Credentials(settings)

    def create(self, entry: Json) -> str:
        """Send one entry of a transaction. Gives the server's `Type/id` for its resource."""
        bundle = {"resourceType": "Bundle", "type": "transaction", "entry": [entry]}
        # A hotel's login page answers 200 too, so the reply must say what was made.
        (result, *_) = _entries(self._bundle(self._base, json.dumps(bundle).encode())) or [{}]
        response, kind = _part(result, "response"), entry["resource"]["resourceType"]
        if (status := str(response.get("status"))[:3]).isdecimal() and status[0] != "2":
            raise _failure(int(status), _part(response, "outcome"))
        stored = _part(result, "resource").get("id") or ""
        location = str(response.get("location") or f"{kind}/{stored}")
        if not (status[0] == "2" and (found := re.search(f"\\b{kind}/{ID}", location))):
            raise LinkError("partial")
        return found[0]

    def reports(self, request_ids: Sequence[str]) -> Iterator[Json]:
        based_on = ",".join(f"ServiceRequest/{request}" for request in request_ids)
        url = httpx2.URL(f"{self._base}/DiagnosticReport", params={"based-on": based_on})
        for _ in range(_MAX_PAGES):
            page = self._bundle(url)
            yield from (_part(entry, "resource") for entry in _entries(page))
            links = [link for link in objects(page, "link") if link.get("relation") == "next"]
            if not links:
                return
            # A server behind a proxy names itself by its inner address, and the token is for ours.
            following = httpx2.URL(str(links[0].get("url")))
            url = self._base.copy_with(raw_path=following.raw_path)
        raise LinkError("too_large")

    def binary(self, binary_id: str, media_type: str) -> bytes:
        reply = self._request(httpx2.URL(f"{self._base}/Binary/{binary_id}"), None, media_type)
        if not reply.media_type.startswith(media_type):
            raise LinkError("not_fhir")
        return reply.content

    def _bundle(self, url: httpx2.URL, body: bytes | None = None) -> Json:
        if (reply := _json(self._request(url, body))).get("resourceType") != "Bundle":
            raise LinkError("not_fhir", is_down=True)
        return reply

    def _request(self, url: httpx2.URL, body: bytes | None, accept: str = _FHIR_JSON) -> Reply:
        headers = {"Accept": accept, "Prefer": "return=minimal, handling=strict"}
        headers |= self._credentials.headers() | ({"Content-Type": _FHIR_JSON} if body else {})
        reply = exchange(url, headers, body, self._stall_seconds)
        if reply.status == 401:
            self._credentials.forget()
        if reply.status // 100 != 2:
            raise _failure(reply.status, _json(reply))
        return reply


def objects(parent: Json, name: str) -> list[Json]:
    """The objects of a FHIR array, whatever the server put there."""
    found = parent.get(name)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def _failure(status: int, outcome: Json) -> LinkError:
    issues = objects(outcome, "issue")
    texts = (_part(issue, "details").get("text") or issue.get("diagnostics") for issue in issues)
    return LinkError(
        f"HTTP {status}",
        is_down=status in _OF_THE_WHOLE_LINK,
        is_refusal=status // 100 == 4 and status not in _WORTH_REPEATING,
        reason=plain_text("; ".join(str(text) for text in texts if text))[:_MAX_REASON],
    )


def _json(reply: Reply) -> Json:
    try:
        content = json.loads(reply.content)
    except (RecursionError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _entries(bundle: Json) -> list[Json]:
    return objects(bundle, "entry")


def _part(entry: Json, name: str) -> Json:
    part: Any = entry.get(name)
    return part if isinstance(part, dict) else {}
