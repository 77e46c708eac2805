"""The FHIR server's bearer token: a fixed one, or OAuth 2's client credentials."""

import math
import time

import httpx2
from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error

from edge_runtime.kiosk.remote.transport import LinkError, exchange
from edge_runtime.kiosk.settings import Settings

_SHARE_OF_LIFETIME = 0.8


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._token = settings, settings.fhir_token
        self._renew_at = 0 if settings.fhir_token_url else math.inf

    def headers(self) -> dict[str, str]:
        if time.monotonic() >= self._renew_at:
            self._renew()
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def forget(self) -> None:
        """The server may end a token before its time."""
        if self._settings.fhir_token_url:
            self._renew_at = 0

    def _renew(self) -> None:
        settings = self._settings
        assert settings.fhir_token_url
        client = BackendApplicationClient(settings.fhir_client_id)
        body = client.prepare_request_body(
            scope=settings.fhir_scope,
            include_client_id=True,
            client_secret=settings.fhir_client_secret,
        )
        url, form = httpx2.URL(settings.fhir_token_url), "application/x-www-form-urlencoded"
        reply = exchange(url, {"Content-Type": form}, body.encode(), settings.fhir_stall_seconds)
        try:
            granted = client.parse_request_body_response(reply.content.decode())
            lifetime = float(granted.get("expires_in") or math.inf)
        except (OAuth2Error, TypeError, ValueError) as error:
            raise LinkError("no_token", is_down=True) from error
        self._token = granted["access_token"]
        self._renew_at = time.monotonic() + _SHARE_OF_LIFETIME * lifetime
