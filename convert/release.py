"""Make a training run the released `lite` or `fm6`: python -m convert.release RUN --data DIR."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from convert.conversion import convert_checkpoint
from convert.folding import folded
from convert.record import record_path
from edge_runtime.model_store import DEFAULT_MODEL, PACKAGED_FOLDER
from train.checkpoint import Checkpoint
from train.cli import read_and_report
from train.locations import checkpoint_path


def release(run: Path, data: Annotated[Path, typer.Option(help="HAM10000.")]) -> None:
    """Write the checkpoint, the conversion record and, for `lite`, the packaged model file."""
    checkpoint = folded(Checkpoint.load(run))
    model = checkpoint.run.architecture.model
    described = replace(
        checkpoint.run,
        trained_on="HAM10000 (Tschandl, Rosendahl and Kittler 2018)",
        licence="CC-BY-NC-4.0",
    )
    # Half-precision kernels halve the package, and the record is measured after that rounding.
    weights = {k: v.astype(np.float16) if v.ndim == 4 else v for k, v in checkpoint.weights.items()}
    checkpoint = replace(checkpoint, run=described, weights=weights, data_path=None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = PACKAGED_FOLDER if model == DEFAULT_MODEL else Path(scratch)
        path = folder / f"{model}-int8.tflite"
        record = convert_checkpoint(checkpoint, "int8", read_and_report(data), path)
    record.save(record_path(model))
    checkpoint.save(checkpoint_path(model))
    print(record.measured)


if __name__ == "__main__":
    typer.run(release)
