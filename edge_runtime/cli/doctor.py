"""`edge-derm doctor`."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from edge_runtime.classifier import default_threads
from edge_runtime.cli import doctor_checks
from edge_runtime.cli.doctor_checks import Finding
from edge_runtime.cli.options import key_values
from edge_runtime.engines.backends import check_options
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import ModelError
from edge_runtime.model_file.store import DEFAULT_MODEL, find_model
from edge_runtime.support.progress import printable

_SUBJECT_WIDTH, _STATE_WIDTH = 17, 8


def doctor(
    model: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The model to test the delegates with.")
    ] = DEFAULT_MODEL,
    delegate: Annotated[
        str | None, typer.Option(metavar="NAME|LIBRARY", help="A delegate that must work.")
    ] = None,
    delegate_option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="An option for that delegate; may repeat."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Check this machine, and say how to fix what is missing."""
    failed = False
    for finding in _findings(model, delegate, key_values(delegate_option or [])):
        failed |= finding.state == "failed"
        print(json.dumps(finding._asdict()) if as_json else _readable(finding), flush=True)
    raise typer.Exit(1 if failed else 0)


def _findings(model: str, delegate: str | None, options: dict[str, str]) -> Iterator[Finding]:
    yield from doctor_checks.machine()
    yield from doctor_checks.cameras()
    try:
        threads = default_threads()
        job = Job(find_model(model).absolute(), threads, options, cache=True)
        check_options(delegate or "auto", job)
        yield from doctor_checks.model(job, delegate)
    except ModelError as error:
        yield Finding("model", "failed", str(error))


def _readable(finding: Finding) -> str:
    subject, state, detail, fix = finding
    lines = [f"{subject:<{_SUBJECT_WIDTH}} {state:<{_STATE_WIDTH}} {detail}"]
    if fix:
        lines.append(f"{'':<{_SUBJECT_WIDTH}} {'fix':<{_STATE_WIDTH}} {fix}")
    return "\n".join(map(printable, lines))
