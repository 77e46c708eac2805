"""`edge-derm serve`, and the group `edge-derm kiosk`. It imports none of the extra's packages."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import (
    DelegateOption,
    DelegateSettingsOption,
    ModelOption,
    ThreadsOption,
    key_values,
)
from edge_runtime.cli.startup import bound_allocator
from edge_runtime.diagnoses import NOTICE
from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.administration import StoreOption, administration, prepare
from edge_runtime.kiosk.settings import DEADLINE_HOURS, Settings, default_store
from edge_runtime.support.progress import note

__all__ = ["administration", "serve"]


def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = Settings.port,
    store: StoreOption = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs TLS.")
    ] = Settings.host,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="In PEM form.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="In PEM form.")] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="Another name by which browsers reach it; may repeat."),
    ] = None,
    model: ModelOption = Settings.model,
    delegate: DelegateOption = Settings.delegate,
    delegate_option: DelegateSettingsOption = None,
    threads: ThreadsOption = None,
    wording: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A translation of `edge-derm kiosk wording`."),
    ] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Hide the model from clinicians until they answer.")
    ] = False,
    deadline: Annotated[
        list[str] | None,
        typer.Option(metavar="LEVEL=HOURS", help="Default: urgent=24, review=72, routine=168."),
    ] = None,
    idle: Annotated[
        int, typer.Option(min=10, max=3600, metavar="SECONDS", help="Until the screen clears.")
    ] = Settings.idle_seconds,
    max_upload: Annotated[
        int, typer.Option(min=1, max=200, metavar="MB", help="For all the photos of a case.")
    ] = Settings.max_upload_mb,
    rate: Annotated[
        int, typer.Option(min=1, metavar="N", help="Requests a minute from one address.")
    ] = Settings.requests_a_minute,
    fhir_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Send new cases here. Token: EDGE_DERM_FHIR_TOKEN."),
    ] = None,
    fhir_token_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Get OAuth tokens here, as EDGE_DERM_FHIR_CLIENT_ID and _SECRET."
        ),
    ] = None,
    fhir_scope: Annotated[
        str | None, typer.Option(metavar="SCOPE", help="The OAuth scope to ask for.")
    ] = None,
    fhir_poll: Annotated[
        float, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Between looks for reports.")
    ] = Settings.fhir_poll_seconds,
) -> None:
    """Run the triage kiosk."""
    prepare()
    bound_allocator()
    from edge_runtime.kiosk.server.running import Server
    from edge_runtime.kiosk.store import accounts

    settings = Settings(
        store=store or default_store(),
        host=host,
        port=port,
        names=tuple(name or ()),
        tls_cert=tls_cert,
        tls_key=tls_key,
        model=model,
        threads=threads,
        delegate=delegate,
        delegate_options=key_values(delegate_option or []),
        wording=wording,
        blind=blind,
        deadline_hours=DEADLINE_HOURS | dict(map(_deadline, deadline or ())),
        idle_seconds=idle,
        max_upload_mb=max_upload,
        requests_a_minute=rate,
        fhir_url=fhir_url,
        fhir_token=_secret("TOKEN"),
        fhir_token_url=fhir_token_url,
        fhir_client_id=_secret("CLIENT_ID"),
        fhir_client_secret=_secret("CLIENT_SECRET"),
        fhir_scope=fhir_scope,
        fhir_poll_seconds=fhir_poll,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    server = Server(settings)
    print(f"Kiosk: {server.url}/\nStaff: {server.url}/staff\nAPI:   {server.url}/docs", flush=True)
    note(f"Cases are kept in {settings.store}. {NOTICE}")
    if not accounts.users(server.station.store):
        where = f" --store {store}" if store else ""
        note(f"Nobody can read the queue yet. Run: edge-derm kiosk add-user NAME{where}")
    with suppress(KeyboardInterrupt):
        server.serve_forever()


def _secret(name: str) -> str | None:
    """Never an argument, which other users could read in the list of processes."""
    return os.environ.get(f"EDGE_DERM_FHIR_{name}", "").strip() or None


def _deadline(option: str) -> tuple[str, float]:
    level, _, hours = option.partition("=")
    if level in DEADLINE_HOURS:
        with suppress(ValueError):
            return level, float(hours)
    raise EdgeDermError(f"--deadline {option}: write it as urgent=24, review=72 or routine=168")
