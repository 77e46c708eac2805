"""`edge-derm convert`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from convert import convert_model
from convert.quantise.recipes import Form
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file.store import (
    DEFAULT_MODEL,
    REBUILT_MODELS,
)
from edge_runtime.support.progress import printable
from train.cli import BackbonesOption, ColumnOption, MapLabelOption


def convert(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A run's folder, a released model, or your own .keras, .onnx or .tflite file. "
            "Default: fm6, or plus for web.",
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
    labels: Annotated[
        str | None, typer.Option(metavar="A,B", help="Your own file's classes, in output order.")
    ] = None,
    malignant: Annotated[
        str | None, typer.Option(metavar="A,B", help="Which of your own labels are malignant.")
    ] = None,
    normalise: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What your own file takes: imagenet, unit, signed, none or M/D."
        ),
    ] = None,
    column: ColumnOption = None,
    map_label: MapLabelOption = None,
) -> None:
    """Quantise a trained model into a checked model file."""
    if file_format == "web":
        if quantize or data or integer_only or in_scope or out_of_scope or noise_budget is not None:
            raise EdgeDermError("--format web takes a finished .tflite file, so convert it first")
        from convert.web import write_site

        write_site(model or DEFAULT_MODEL, out)
        return
    model = model or "fm6"
    converted = convert_model(
        model,
        quantize=quantize,
        file_format=file_format,
        data=data or (),
        out=out,
        backbones=backbones,
        integer_only=integer_only,
        noise_budget=noise_budget,
        in_scope=in_scope,
        out_of_scope=out_of_scope,
        labels=labels,
        malignant=malignant,
        normalise=normalise,
        column=column,
        map_label=map_label,
    )
    from convert.summary import onnx_summary, summary

    path, is_onnx = converted.path, converted.path.suffix == ".onnx"
    written = filter(None, (path, converted.companion))
    print(printable(f"Wrote {' and '.join(map(str, written))}"))
    if converted.is_replay and not is_onnx:
        scores = ", and the scores are those measured at release" if converted.info.measured else ""
        print(f"Its outputs match those of the released model{scores}.")
    print(*(onnx_summary if is_onnx else summary)(path), sep="\n")
    if not converted.info.has_maps:
        print("This model can give no Grad-CAM. `--explain shap` works.")
    is_in_the_store = model in REBUILT_MODELS and not is_onnx
    handle = path.stem.removesuffix("-int8") if is_in_the_store else str(path)
    print(printable(f"Use it with: edge-derm infer PHOTO --model {shlex.quote(handle)}"))
