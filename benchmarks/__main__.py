import typer

from benchmarks.studies.browser import browser
from benchmarks.studies.estimates import estimates
from benchmarks.studies.explanations import explanations
from benchmarks.studies.forms import forms
from benchmarks.studies.framing import framing
from benchmarks.studies.kiosk import kiosk
from benchmarks.studies.memory import memory
from benchmarks.studies.peers.command import peers
from benchmarks.studies.safety import refusals, second_looks
from benchmarks.studies.scaling import scaling
from benchmarks.studies.training import training
from edge_runtime.cli.app import PLAIN_OUTPUT, run

app = typer.Typer(no_args_is_help=True, **PLAIN_OUTPUT)
for benchmark in (
    *(peers, forms, scaling, memory, estimates, kiosk, browser, training),
    *(explanations, refusals, second_looks, framing),
):
    app.command()(benchmark)
run(app, "python -m benchmarks")
