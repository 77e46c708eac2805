"""`edge-derm evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edge_runtime.datasets import Reading, Sample
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.support.files import write_atomically
from edge_runtime.support.progress import note, printable
from train.cli import BackbonesOption, ColumnOption, DataOption, MapLabelOption, read_and_report
from train.evaluation.comparison import compare, format_comparison
from train.evaluation.decisions import Decision, probabilities_of, triage_report
from train.evaluation.models import FileModel, Model, open_model
from train.evaluation.outcomes import Outcomes
from train.evaluation.page import render_page
from train.evaluation.predictions import write_predictions
from train.evaluation.report import build_report
from train.evaluation.selection import INCLUDE_OPTION, cautions, exposures, select
from train.evaluation.terminal import format_report


def evaluate(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL [MODEL]",
            help="A released model, a model file or a training run's folder. Two are compared.",
        ),
    ],
    data: DataOption,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            help="Write evaluation.json, evaluation.html and predictions.csv, or comparison.json.",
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
    photos_alone: Annotated[
        bool, typer.Option("--photos-alone", help="Ignore the table's age, site and symptoms.")
    ] = False,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="TITLE", help="Also give results by this column; may repeat."),
    ] = None,
    column: ColumnOption = None,
    map_label: MapLabelOption = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For the 95% intervals.")] = 0,
    backbones: BackbonesOption = None,
) -> None:
    """Score a model, or compare two, on photos that they were not trained on."""
    if include_trained and part != "test":
        raise EdgeDermError(f"{INCLUDE_OPTION} scores every image, so it cannot go with --part")
    if len(models) > 2 or (len(models) == 2 and (by or models[0] == models[1])):
        raise EdgeDermError("name one model, or two different ones and no --by")
    scope: Literal["test", "validation", "all"] = "all" if include_trained else part
    dataset = read_and_report(*data, reading=Reading.from_options(column, map_label, by or ()))
    opened = [open_model(model, backbones) for model in models]
    samples, *others = (select(dataset, m.split, scope, m.labels, m.malignant) for m in opened)
    for allowed in map(set, others):
        if not (samples := [sample for sample in samples if sample in allowed]):
            raise DataError(f"{dataset.name}: no image is in the {scope} part of both models")
    if out:
        out.mkdir(parents=True, exist_ok=True)  # Fails now, not after an hour of scoring.
    seen = [exposures(samples, dataset, model.split) for model in opened]
    warnings = list(dict.fromkeys(caution for each in seen for caution in cautions(each, scope)))
    call = {"data": dataset.name, "part": scope, "include_trained": include_trained}
    call["photos_alone"] = photos_alone
    outcomes, decisions = zip(
        *(_answers(m, samples, not photos_alone) for m in opened), strict=True
    )

    if others:
        comparison = compare(models, outcomes, decisions, seed)
        print("\n".join(map(printable, format_comparison(comparison, warnings))))
        if out:
            _write_json(out / "comparison.json", {**call, "cautions": warnings, **comparison})
        return
    (model,), (scored,), (decided,) = opened, outcomes, decisions
    answers = (samples, scored.probabilities, model.labels, model.malignant)
    report = {
        "model": models[0],
        **call,
        "cautions": warnings,
        **build_report(*answers, seed=seed, refusals=[each.flags for each in decided or ()]),
        "triage": triage_report(samples, decided, scored) if decided else None,
    }
    print("\n".join(map(printable, format_report(report))), flush=True)
    if out:
        write_atomically(out / "evaluation.html", render_page(report, model.class_maps))
        write_predictions(out / "predictions.csv", samples, scored, seen[0], decided)
        _write_json(out / "evaluation.json", report)
        note(f"Wrote evaluation.html, evaluation.json and predictions.csv in {out}")


def _answers(
    model: Model, samples: Sequence[Sample], with_patients: bool
) -> tuple[Outcomes, list[Decision] | None]:
    if isinstance(model, FileModel):
        decisions = model.decisions(samples, with_patients)
        probabilities = probabilities_of(decisions)
    else:  # Thresholds and checks belong to a model file.
        probabilities, decisions = model.probabilities(samples), None
    return Outcomes.of(samples, probabilities, model.labels, model.malignant), decisions


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=1).encode() + b"\n")
