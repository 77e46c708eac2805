"""The command's entry point. Other packages add subcommands, which load only when called."""

import gc
import io
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from edge_runtime import __version__
from edge_runtime.cli.infer import infer
from edge_runtime.cli.startup import hide_native_logs
from edge_runtime.errors import CheckFailedError, EdgeDermError
from edge_runtime.support.progress import note

_ENTRY_POINT_GROUP = "edge_derm.commands"
PLAIN_OUTPUT: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _WithEntryPoints(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*self.commands, *_added_commands()]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in self.commands or cmd_name not in (added := _added_commands()):
            return self.commands.get(cmd_name)
        subcommand = loaded = added[cmd_name].load()
        if not isinstance(loaded, typer.Typer):
            subcommand = typer.Typer(**PLAIN_OUTPUT)
            subcommand.command(cmd_name)(loaded)
        return typer.main.get_command(subcommand)


def _added_commands() -> dict[str, Any]:
    from importlib.metadata import entry_points  # Slow, and `infer` does without it.

    return {entry.name: entry for entry in entry_points(group=_ENTRY_POINT_GROUP)}


app = typer.Typer(cls=_WithEntryPoints, no_args_is_help=True, **PLAIN_OUTPUT)
app.command()(infer)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"edge-derm {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Skin-lesion classifiers, from training to the device.

    Research software, not a medical device.
    """


def main(arguments: list[str] | None = None) -> None:
    gc.freeze()  # Spares the collector, now and at exit, a walk over everything imported.
    run(app, "edge-derm", arguments)


def run(program: typer.Typer, name: str, arguments: list[str] | None = None) -> None:
    """Run a command line, showing a fault in its input as one line and not as a traceback."""
    hide_native_logs()
    # Pillow warns about the same damage that the photo's own error line reports.
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        program(arguments, prog_name=name)
    except EdgeDermError as error:
        note(f"error: {error}")
        sys.exit(1 if isinstance(error, CheckFailedError) else 2)
    except OSError as error:
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(2)
