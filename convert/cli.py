"""`edge-derm convert`."""

import math
import shlex
import shutil
from pathlib import Path
from typing import Annotated, Literal

import typer

from convert.quantise.recipes import CHOICES, FILE_SUFFIXES, Form, Target
from edge_runtime.companion import companion_path
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.model_file.store import (
    DEFAULT_MODEL,
    REBUILT_MODELS,
    RELEASED_MODELS,
    user_folder,
)
from edge_runtime.photo import prepare
from edge_runtime.photo.folders import files_under, is_photo
from edge_runtime.support.extras import require_extra
from edge_runtime.support.files import replacing
from edge_runtime.support.progress import printable
from train.checkpoints.locations import CHECKPOINT_FILE, checkpoint_path
from train.cli import BackbonesOption, read_and_report
from train.models.architecture import INPUT_SIDE, MIXING_MODELS


def convert(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A training run's folder, or a released model. Default: fm6, or plus for web.",
        ),
    ] = None,
    file_format: Annotated[
        Literal["tflite", "onnx", "web"],
        typer.Option(
            "--format",
            help="onnx is for Jetson. web takes a finished .tflite file, or its name, as MODEL.",
        ),
    ] = "tflite",
    quantize: Annotated[
        Form | None, typer.Option(help="The form to write. Default: int8, or fp16 for onnx.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="The training data, if it has moved; may repeat."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="The folder to write to.")
    ] = Path(),
    backbones: BackbonesOption = None,
    integer_only: Annotated[
        bool, typer.Option("--integer-only", help="int8 in every block, as NPUs need.")
    ] = False,
    noise_budget: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="LOGITS",
            help="Lower is closer to float; higher is faster. Default: lowered until it passes.",
        ),
    ] = None,
    in_scope: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Dermoscopy from other cameras, which must be accepted."),
    ] = None,
    out_of_scope: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Photos that must be refused.")
    ] = None,
) -> None:
    """Quantise a trained model into a checked model file."""
    if file_format == "web":
        if quantize or data or integer_only or in_scope or out_of_scope or noise_budget is not None:
            raise EdgeDermError("--format web takes a finished .tflite file, so convert it first")
        from convert.web import write_site

        write_site(model or DEFAULT_MODEL, out)
        return
    model, is_onnx = model or "fm6", file_format == "onnx"
    quantize = quantize or ("fp16" if is_onnx else "int8")
    if is_onnx and (integer_only or quantize in CHOICES):
        raise EdgeDermError(
            "--format onnx goes with --quantize fp16 or none: "
            "TensorRT takes neither dynamic nor asymmetric int8"
        )
    if integer_only and quantize != "int8":
        raise EdgeDermError(f"--integer-only goes with --quantize int8, not {quantize}")
    if noise_budget is not None and (integer_only or quantize not in CHOICES):
        raise EdgeDermError("--noise-budget goes with the int8 and dynamic forms only")
    if noise_budget is not None and not math.isfinite(noise_budget):
        raise EdgeDermError(f"--noise-budget must be a number, not {noise_budget}")
    source = checkpoint_path(model)
    inside, outside = _photos_in(in_scope), _photos_in(out_of_scope)
    require_extra("train", "convert")
    if is_onnx:
        require_extra("onnx", "--format onnx")
    out.mkdir(parents=True, exist_ok=True)
    from train.checkpoints.checkpoint import Checkpoint

    checkpoint, released = Checkpoint.load(model), model in RELEASED_MODELS
    data = data or list(checkpoint.data_paths)
    if not data and (integer_only or noise_budget is not None or inside or outside or not released):
        raise DataError(f"{source}: give --data, the images that it was trained on")
    from convert.pipeline import convert_checkpoint
    from convert.record import Record, record_path
    from convert.safeguards.feature_checks import ScopeExamples
    from convert.summary import summary

    evidence = read_and_report(*data) if data else Record.load(record_path(model))
    examples = ScopeExamples(inside, outside)
    name = source.resolve().parent.name if source.name == CHECKPOINT_FILE else source.stem
    target: Target = "integer" if integer_only else quantize
    path = out / f"{name}-{FILE_SUFFIXES[target]}.{file_format}"
    if is_onnx:
        from convert.to_onnx.pipeline import convert_to_onnx, onnx_summary

        convert_to_onnx(checkpoint, quantize, evidence, path, backbones, examples)
        print(printable(f"Wrote {path}"), *onnx_summary(path), sep="\n")
        _print_usage(str(path))
        return
    record = convert_checkpoint(
        checkpoint, target, evidence, path, backbones, noise_budget, examples
    )

    has_companion = target != "none" or checkpoint.run.architecture.model in MIXING_MODELS
    written = [path, companion_path(path)] if has_companion else [path]
    print(printable(f"Wrote {' and '.join(map(str, written))}"))
    if not data:
        scores = ", and the scores are those measured at release" if record.measured else ""
        print(f"Its outputs match those of the released model{scores}.")
    print(*summary(path), sep="\n")
    handle = str(path)
    # A packaged model's own file is there already, and only the default one lacks its companion.
    kept = written if model in REBUILT_MODELS else written[1:] if model == DEFAULT_MODEL else []
    for file in kept:
        with replacing(user_folder() / file.name) as scratch:
            shutil.copyfile(file, scratch)
    if model in REBUILT_MODELS:
        handle = path.stem.removesuffix("-int8")
    _print_usage(handle)


def _photos_in(folder: Path | None) -> list[Path]:
    """Read now, so that a bad one is found before the long work."""
    if folder is None:
        return []
    photos = [Path(path) for path in files_under(str(folder)) if is_photo(path)]
    if not photos:
        raise DataError(f"{folder}: the folder holds no photos")
    for photo in photos:
        prepare(photo, INPUT_SIDE)
    return photos


def _print_usage(handle: str) -> None:
    print(printable(f"Use it with: edge-derm infer PHOTO --model {shlex.quote(handle)}"))
