"""What `edge-derm serve` can be told, and the limits that it cannot."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file.store import DEFAULT_MODEL, user_folder

MAX_PHOTOS = 6
DEADLINE_HOURS = {"urgent": 24.0, "review": 72.0, "routine": 168.0}
_PLAIN = re.compile("[!-~]+")


def default_store() -> Path:
    return user_folder() / "kiosk"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Settings:
    store: Path
    host: str = "127.0.0.1"
    port: int = 8000
    names: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    model: str = DEFAULT_MODEL
    threads: int | None = None
    delegate: str = "auto"
    delegate_options: Mapping[str, str] = field(default_factory=dict)
    model_seconds: float = 60
    """How long a case waits for the model before it is kept without it."""
    wording: Path | None = None
    blind: bool = False
    deadline_hours: Mapping[str, float] = field(default_factory=DEADLINE_HOURS.copy)
    idle_seconds: int = 120
    max_upload_mb: int = 40
    requests_a_minute: int = 3000
    fhir_url: str | None = None
    fhir_token: str | None = field(default=None, repr=False)
    fhir_token_url: str | None = None
    fhir_client_id: str | None = None
    fhir_client_secret: str | None = field(default=None, repr=False)
    fhir_scope: str | None = None
    fhir_poll_seconds: float = 60
    fhir_stall_seconds: float = 30

    def __post_init__(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise EdgeDermError("--tls-cert and --tls-key go together")
        if self.on_network and self.tls_cert is None:
            raise EdgeDermError(
                f"--host {self.host}: an address other than loopback needs TLS; "
                "give --tls-cert and --tls-key (docs/kiosk-security.md shows how to make them)"
            )
        urgent, review, routine = (self.deadline_hours[level] for level in DEADLINE_HOURS)
        if not 0 < urgent <= review <= routine <= 24 * 365:
            raise EdgeDermError(
                "deadlines must be above zero, at most a year, and no shorter for a lower level"
            )
        if self.fhir_url is not None:
            _check_url("--fhir-url", self.fhir_url)
        if self.fhir_token_url is not None:
            _check_url("--fhir-token-url", self.fhir_token_url)
            if self.fhir_token or not (self.fhir_client_id and self.fhir_client_secret):
                raise EdgeDermError(
                    "--fhir-token-url: set EDGE_DERM_FHIR_CLIENT_ID and "
                    "EDGE_DERM_FHIR_CLIENT_SECRET, and not EDGE_DERM_FHIR_TOKEN"
                )
        if self.fhir_token is not None and not _PLAIN.fullmatch(self.fhir_token):
            raise EdgeDermError("EDGE_DERM_FHIR_TOKEN: give the token alone, with no spaces")

    @property
    def on_network(self) -> bool:
        return not is_loopback(self.host)

    def deadline_seconds(self, level: str) -> float:
        return 3600 * self.deadline_hours["review" if level == "unassessable" else level]


def _check_url(option: str, url: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise EdgeDermError(f"{option}: {error}") from error
    if not host or parts.username or parts.query or parts.fragment or not _PLAIN.fullmatch(url):
        raise EdgeDermError(f"{option}: give a plain address, such as https://host/fhir")
    if parts.scheme != "https" and not (parts.scheme == "http" and is_loopback(host)):
        raise EdgeDermError(
            f"{option}: patient data and secrets leave this machine only over https"
        )
