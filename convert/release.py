"""Make a training run a released model: python -m convert.release RUN --data DIR."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convert.export.folding import folded
from convert.pipeline import convert_checkpoint
from convert.quantise.recipes import Target
from convert.record import record_path
from convert.safeguards.feature_checks import ScopeExamples
from convert.summary import summary
from edge_runtime.cli.app import PLAIN_OUTPUT
from edge_runtime.cli.app import run as run_command
from edge_runtime.companion import companion_path
from edge_runtime.errors import ModelError
from edge_runtime.model_file import read_graph, read_info, write_model
from edge_runtime.model_file.store import (
    ACCURATE_MODEL,
    PACKAGED_FOLDER,
    PACKAGED_MODELS,
    RELEASED_MODELS,
)
from edge_runtime.support.files import replacing
from train.checkpoints.checkpoint import Checkpoint
from train.checkpoints.locations import RELEASED_FOLDER, probes_path
from train.checkpoints.tensor_file import write_tensors
from train.checkpoints.weights import at_most_rank, variable_name
from train.cli import read_and_report
from train.data.outside_sets import halves
from train.synthetic import write_dataset

_HAM10000 = "HAM10000 (Tschandl, Rosendahl and Kittler 2018)"


def release(
    run: Annotated[str, typer.Argument(help="A run's folder, or a released model to redo.")],
    data: Annotated[list[Path], typer.Option(help="What it was trained on; may repeat.")],
    credit: Annotated[str, typer.Option(help="That data's names and authors.")] = _HAM10000,
    in_scope: Annotated[Path | None, typer.Option(help="Dermoscopy from other clinics.")] = None,
    out_of_scope: Annotated[Path | None, typer.Option(help="Photos to refuse.")] = None,
    noise_budget: Annotated[float | None, typer.Option(min=0)] = None,
    rank: Annotated[int | None, typer.Option(min=1, help="Cut larger adapters to this.")] = None,
    out: Annotated[Path | None, typer.Option(help="Keep a rebuilt model's file here.")] = None,
    integer_only: Annotated[
        bool, typer.Option("--integer-only", help="Write only a released model's integer record.")
    ] = False,
) -> None:
    """Write the checkpoint, the conversion record and any packaged model file."""
    checkpoint = folded(Checkpoint.load(run))
    model = checkpoint.run.architecture.model
    described = replace(checkpoint.run, trained_on=credit, licence="CC-BY-NC-4.0")
    if {described.started_from, *described.teachers} - {None, *RELEASED_MODELS}:
        raise ModelError(f"{run}: a released model can come from other released models only")
    weights = at_most_rank(checkpoint.weights, rank) if rank else checkpoint.weights
    # Half-precision kernels halve the package, and the record is measured after that rounding.
    weights = {
        name: array.astype(np.float16) if array.ndim == 4 or name != variable_name(name) else array
        for name, array in weights.items()
    }
    checkpoint = replace(checkpoint, run=described, weights=weights, data_paths=(), probes={})
    on_top_of = described.started_from if described.architecture.description.stands_in_for else None
    with tempfile.TemporaryDirectory() as scratch:
        target: Target = "integer" if integer_only else "int8"
        is_packaged = model in PACKAGED_MODELS and not integer_only
        folder = PACKAGED_FOLDER if is_packaged else out or Path(scratch)
        path = folder / f"{model}-{target}.tflite"
        dataset = read_and_report(*data)
        # Drawn dermoscopy counts as in scope, so that the example and the demo data get answers.
        write_dataset(drawn := Path(scratch, "drawn"), per_class=2)
        inside = [*_tuning_half(in_scope), *sorted(drawn.glob("images/*_0.jpg"))]
        examples = ScopeExamples(inside, _tuning_half(out_of_scope))
        record, _ = convert_checkpoint(
            checkpoint, target, dataset, path, None, noise_budget, examples
        )
        record.save(record_path(model, target))
        print(*summary(path), sep="\n")
        if integer_only:
            return
        if model == ACCURATE_MODEL:
            companion_path(path).unlink()  # It is too large to ship.
        elif model in PACKAGED_MODELS:  # The model beside it has the split, so leave that out.
            beside = companion_path(path)
            with replacing(beside) as smaller:
                write_model(smaller, read_graph(beside), read_info(beside), None)
        assert record.safeguards
        probes = dict(zip(record.safeguards.probe_limits, record.safeguards.probes, strict=True))
        write_tensors(probes_path(model), probes, {})
        checkpoint.save(RELEASED_FOLDER / f"{model}.safetensors", on_top_of)


def _tuning_half(folder: Path | None) -> list[Path]:
    return halves(folder).tuning if folder else []


if __name__ == "__main__":
    app = typer.Typer(**PLAIN_OUTPUT)
    app.command()(release)
    run_command(app, "python -m convert.release")
