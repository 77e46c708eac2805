"""Every form of a training run at once, for a frontier."""

from pathlib import Path
from typing import Annotated

import typer

from convert.graph import Graph
from convert.quantise.recipes import FILE_SUFFIXES, NOISE_BUDGETS, Target
from edge_runtime.datasets import read_dataset
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.model_file.store import RELEASED_MODELS
from edge_runtime.support.extras import require_extra
from edge_runtime.support.files import replacing

_FORMS: tuple[Target, ...] = ("int8", "dynamic", "fp16", "none")


def forms(
    run: Annotated[str, typer.Argument(help="A training run's folder, or a released model.")],
    data: Annotated[list[Path], typer.Option(help="The data that it was trained on.")],
    out: Path = Path("runs/forms"),
) -> None:
    """Write each form for `edge-derm benchmark` only: no gate, no checks, and nothing routine."""
    require_extra("train", "this benchmark")
    from convert.export import export
    from convert.model_writer import write_bare
    from convert.quantise.calibration import calibration_sample
    from convert.quantise.forms import build_from_images, build_from_record
    from convert.record import Record, record_path
    from train.checkpoints.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(run)
    graph, made = export(checkpoint), {}
    if run in RELEASED_MODELS:
        record = Record.load(record_path(run))
    else:
        train = checkpoint.split.samples(read_dataset(*data), "train")
        drawn = calibration_sample(train, checkpoint.run.recipe.seed)
        images = list(
            read_pixels(drawn, checkpoint.run.architecture.input_side, checkpoint.run.framing)
        )
        made["int8"] = next(build_from_images(graph, "int8", images, NOISE_BUDGETS))
        record = made["int8"].record
    for form in _FORMS:
        built = made.get(form) or build_from_record(graph, form, record)
        path = out / f"{checkpoint.run.architecture.model}-{FILE_SUFFIXES[form]}.tflite"
        with replacing(path) as scratch:
            write_bare(scratch, path.stem, checkpoint, graph, Graph.from_bytes(built.content), form)
        print(f"Wrote {path}")
