"""`edge-derm convert`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from convert.forms import Form
from edge_runtime.cli.startup import require_train_extra
from edge_runtime.errors import DataError
from edge_runtime.files import replacing
from edge_runtime.model_store import user_folder
from edge_runtime.progress import printable
from train.cli import BackbonesOption, read_and_report
from train.locations import CHECKPOINT_FILE, RELEASED_MODELS, checkpoint_path


def convert(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL]", help="A training run's folder, or fm6 or lite.")
    ] = "fm6",
    quantize: Annotated[Form, typer.Option(help="The form to write.")] = "int8",
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The training data, if it has moved since training."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="The folder to write to.")
    ] = Path(),
    backbones: BackbonesOption = None,
) -> None:
    """Quantise a trained model into a checked .tflite file."""
    source = checkpoint_path(model)
    require_train_extra("convert")
    out.mkdir(parents=True, exist_ok=True)
    from convert.conversion import convert_checkpoint
    from convert.record import Record, record_path
    from train.checkpoint import Checkpoint

    checkpoint, released = Checkpoint.load(model), model in RELEASED_MODELS
    data = data or checkpoint.data_path
    if data is None and not released:
        raise DataError(f"{source}: give --data, the images that it was trained on")
    evidence = read_and_report(data) if data else Record.load(record_path(model))
    name = source.resolve().parent.name if source.name == CHECKPOINT_FILE else source.stem
    path = out / f"{name}-{'float' if quantize == 'none' else quantize}.tflite"
    measured = convert_checkpoint(checkpoint, quantize, evidence, path, backbones).measured

    print(printable(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB)"))
    if data is None:
        print("Its outputs match those of the released model.")
    if measured:
        print(
            f"On {measured['images']:,} validation images{'' if data else ', at release'}: "
            f"accuracy {measured['accuracy']:.3f} (float {measured['float_accuracy']:.3f}), "
            f"balanced {measured['balanced_accuracy']:.3f} "
            f"(float {measured['float_balanced_accuracy']:.3f}), "
            f"same top class {measured['agreement']:.1%}"
        )
    handle = str(path)
    if model == "fm6":
        with replacing(user_folder() / path.name) as scratch:
            shutil.copyfile(path, scratch)
        handle = path.stem.removesuffix("-int8")
    print(printable(f"Use it with: edge-derm infer PHOTO --model {shlex.quote(handle)}"))
