import typer

from benchmarks.footprint import footprint
from benchmarks.framing import framing
from benchmarks.peers import peers
from benchmarks.speed import speed
from benchmarks.training import training
from edge_runtime.cli.app import PLAIN_OUTPUT, run

app = typer.Typer(no_args_is_help=True, **PLAIN_OUTPUT)
for benchmark in (speed, peers, footprint, framing, training):
    app.command()(benchmark)
run(app, "python -m benchmarks")
