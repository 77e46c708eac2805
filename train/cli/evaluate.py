"""`edge-derm evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_runtime.files import write_atomically
from edge_runtime.progress import printable
from train.cli import BackbonesOption, DataOption, read_and_report
from train.evaluation import evaluate_model, format_scores


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="lite, fm6, a .tflite file or a training run's folder."
        ),
    ],
    data: DataOption,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write evaluation.json.")
    ] = None,
    part: Annotated[
        Literal["test", "validation"],
        typer.Option(help="test is everything that the model has not learned from."),
    ] = "test",
    backbones: BackbonesOption = None,
) -> None:
    """Score a model on photos that it was not trained on."""
    scores = evaluate_model(model, read_and_report(data), part, backbones)
    print("\n".join(map(printable, format_scores(scores))))
    if out:
        report = {"model": model, "data": str(data), "part": part, **asdict(scores)}
        write_atomically(out / "evaluation.json", json.dumps(report, indent=1).encode() + b"\n")
