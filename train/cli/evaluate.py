"""`edge-derm evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_runtime.errors import EdgeDermError
from edge_runtime.support.files import write_atomically
from edge_runtime.support.progress import note, printable
from train.cli import BackbonesOption, DataOption, read_and_report
from train.evaluation.decisions import probabilities_of, triage_report
from train.evaluation.models import FileModel, open_model
from train.evaluation.outcomes import Outcomes
from train.evaluation.page import render_page
from train.evaluation.predictions import write_predictions
from train.evaluation.report import build_report
from train.evaluation.selection import INCLUDE_OPTION, cautions, exposures, select
from train.evaluation.terminal import format_report


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A released model, a .tflite file or a training run's folder."
        ),
    ],
    data: DataOption,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="Write evaluation.json, evaluation.html and predictions.csv.",
        ),
    ] = None,
    part: Annotated[
        Literal["test", "validation"],
        typer.Option(help="test is everything that the model has not learned from."),
    ] = "test",
    include_trained: Annotated[
        bool,
        typer.Option(
            INCLUDE_OPTION, help="Score every image, even those it learned from. Not a fair test."
        ),
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For the 95% intervals.")] = 0,
    backbones: BackbonesOption = None,
) -> None:
    """Score a model on photos that it was not trained on."""
    if include_trained and part != "test":
        raise EdgeDermError(f"{INCLUDE_OPTION} scores every image, so it cannot go with --part")
    scope: Literal["test", "validation", "all"] = "all" if include_trained else part
    dataset, opened = read_and_report(*data), open_model(model, backbones)
    samples = select(dataset, opened.split, scope, opened.labels, opened.malignant)
    if out:
        out.mkdir(parents=True, exist_ok=True)  # Fails now, not after an hour of scoring.
    seen = exposures(samples, dataset, opened.split)
    if isinstance(opened, FileModel):
        decisions = opened.decisions(samples)
        probabilities = probabilities_of(decisions)
    else:  # Thresholds and checks belong to a model file.
        probabilities, decisions = opened.probabilities(samples), None
    answers = (samples, probabilities, opened.labels, opened.malignant)
    outcomes = Outcomes.of(*answers)
    report = {
        "model": model,
        "data": dataset.name,
        "part": scope,
        "include_trained": include_trained,
        "cautions": cautions(seen, scope),
        **build_report(*answers, seed=seed, refusals=[each.flags for each in decisions or ()]),
        "triage": triage_report(samples, decisions, outcomes) if decisions else None,
    }
    print("\n".join(map(printable, format_report(report))), flush=True)
    if out:
        write_atomically(out / "evaluation.html", render_page(report, opened.class_maps))
        write_predictions(out / "predictions.csv", samples, outcomes, seen, decisions)
        write_atomically(out / "evaluation.json", json.dumps(report, indent=1).encode() + b"\n")
        note(f"Wrote evaluation.html, evaluation.json and predictions.csv in {out}")
