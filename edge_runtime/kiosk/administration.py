"""`edge-derm kiosk`: what is done at the machine's own console. All of it works while it serves."""

from __future__ import annotations

import getpass
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edge_runtime.cli.app import PLAIN_OUTPUT
from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.settings import default_store
from edge_runtime.support.extras import require_extra

if TYPE_CHECKING:
    from edge_runtime.kiosk.store.database import Store

StoreOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        file_okay=False,
        help="Where cases are kept. Default: ~/.local/share/edge-derm/kiosk",
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME")]

administration = typer.Typer(
    name="kiosk",
    help="Manage the kiosk: staff, pairing, backups and exports.",
    no_args_is_help=True,
    **PLAIN_OUTPUT,
)


def prepare() -> None:
    require_extra("kiosk", "the kiosk")
    os.umask(0o077)


@contextmanager
def _opened(folder: Path | None, create: bool = False) -> Iterator[Store]:
    prepare()
    import sqlite3

    from edge_runtime.kiosk.store.database import Store

    with closing(Store(folder or default_store(), create)) as store:
        try:
            yield store
        except sqlite3.DatabaseError as error:
            raise EdgeDermError(f"{store.path}: {error}") from error


def _new_password() -> str:
    """Never an argument, which other users could read in the list of processes."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    password = getpass.getpass("New password: ")
    if password != getpass.getpass("Again: "):
        raise EdgeDermError("the passwords differ")
    return password


@administration.command()
def add_user(
    name: Name,
    role: Annotated[
        Literal["clinician", "nurse"], typer.Option(help="A nurse tells patients their answers.")
    ] = "clinician",
    store: StoreOption = None,
) -> None:
    """Add a member of staff. Asks for a password, or reads it from standard input."""
    with _opened(store, create=True) as opened:
        from edge_runtime.kiosk.store import accounts

        accounts.add_user(opened, accounts.checked_name(name), role, _new_password())
    print(f"Added {name} as a {role}.")


@administration.command()
def set_password(name: Name, store: StoreOption = None) -> None:
    """Change a password, and end that user's sessions."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.store import accounts

        accounts.set_password(opened, name, _new_password())
    print(f"Changed the password of {name}.")


@administration.command()
def remove_user(name: Name, store: StoreOption = None) -> None:
    """Remove a member of staff. Their answers stay."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.store import accounts

        accounts.remove_user(opened, name)
    print(f"Removed {name}.")


@administration.command()
def users(store: StoreOption = None) -> None:
    """List the staff and the paired kiosks."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.store import accounts, devices

        for user in accounts.users(opened):
            print(f"{user.name}\t{user.role}")
        for name in devices.paired(opened):
            print(f"{name}\tpaired kiosk")


@administration.command()
def pair(name: Name, store: StoreOption = None) -> None:
    """Print a code that pairs one device on the network."""
    with _opened(store, create=True) as opened:
        from edge_runtime.kiosk.store import devices

        code = devices.offer(opened, name)
    print(f"{code}\nEnter it on the device, at /pair, within {devices.CODE_MINUTES} minutes.")


@administration.command()
def unpair(name: Name, store: StoreOption = None) -> None:
    """Shut out a paired device."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.store import devices

        devices.unpair(opened, name)
    print(f"Unpaired {name}.")


@administration.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)], store: StoreOption = None
) -> None:
    """Write everything, photos included, to one file."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.store.backup import back_up

        print(f"Cases in {file}: {back_up(opened, file)}")


@administration.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)],
    store: StoreOption = None,
) -> None:
    """Bring back what a backup has and the store lacks. Newer cases and answers stay."""
    with _opened(store, create=True) as opened:
        from edge_runtime.kiosk.store import backup

        print(f"Cases restored: {backup.restore(opened, file)}")


@administration.command()
def export(
    form: Annotated[Literal["csv", "training", "fhir", "dicom"], typer.Argument()],
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A file for csv, else a new folder.")
    ],
    store: StoreOption = None,
) -> None:
    """Write the cases out. A training folder takes only the confirmed ones."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.exports import folders, table, training
        from edge_runtime.kiosk.store import audit

        opened.check_output(path)
        if form == "csv":
            table.check_replaceable(path)
        audit.record(opened, audit.CONSOLE, f"export_{form}")
        if form == "csv":
            print(f"Cases exported: {table.write_table(opened, path)}")
            return
        write = {
            "training": training.write_training_folder,
            "fhir": folders.write_fhir_folder,
            "dicom": folders.write_dicom_folder,
        }[form]
        with folders.new_folder(path) as folder:
            outcomes = write(opened, folder)
            for outcome, count in outcomes.items():
                print(f"Cases {outcome}: {count}")
            if not outcomes[training.TAKEN]:
                raise EdgeDermError(f"{path}: there is no case to export")


@administration.command("audit")
def show_audit(
    case: Annotated[str | None, typer.Option(metavar="NUMBER", help="Only this case.")] = None,
    store: StoreOption = None,
) -> None:
    """Print the audit trail: time, who, what, and to which case."""
    with _opened(store) as opened:
        from edge_runtime.kiosk.clock import local_time
        from edge_runtime.kiosk.store import audit, terms

        for at, *rest in audit.entries(opened, case and terms.as_code(case)):
            print(local_time(at).isoformat(), *rest, sep="\t")


@administration.command()
def wording() -> None:
    """Print the pages' text. Translate it for `serve --wording`."""
    prepare()
    from edge_runtime.kiosk.wording import english

    sys.stdout.buffer.write(english().encode())
