"""`convert_model`: all that `edge-derm convert` does for a .tflite or .onnx file."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from convert.foreign import SUFFIXES, Foreign
from convert.quantise.recipes import CHOICES, FILE_SUFFIXES, Form, Target
from edge_runtime.companion import companion_path, needs_companion
from edge_runtime.datasets import Dataset, Reading
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.model_file import ModelInfo, read_info
from edge_runtime.model_file.store import (
    ACCURATE_MODEL,
    REBUILT_MODELS,
    RELEASED_MODELS,
    user_folder,
)
from edge_runtime.photo import prepare
from edge_runtime.photo.folders import files_under, is_photo
from edge_runtime.support.extras import require_extra
from edge_runtime.support.files import replacing
from train.checkpoints.locations import CHECKPOINT_FILE, checkpoint_path
from train.cli import read_and_report
from train.evaluation.selection import check_labels

PathLike = str | os.PathLike[str]

_INTEGER_MODELS = ("lite",)
"""The released models with a record of their integer-only form."""


@dataclass(frozen=True)
class Converted:
    path: Path
    companion: Path | None
    """The float file beside it, for exact maps."""
    info: ModelInfo
    is_replay: bool
    """Whether it was rebuilt from a released model's record, and not checked on data."""


def convert_model(
    model: PathLike,
    *,
    quantize: Form | None = None,
    file_format: Literal["tflite", "onnx"] = "tflite",
    data: Sequence[PathLike] = (),
    out: PathLike = ".",
    backbones: PathLike | None = None,
    integer_only: bool = False,
    noise_budget: float | None = None,
    in_scope: PathLike | None = None,
    out_of_scope: PathLike | None = None,
    labels: str | None = None,
    malignant: str | None = None,
    normalise: str | None = None,
    column: Sequence[str] | None = None,
    map_label: Sequence[str] | None = None,
) -> Converted:
    """Write a checked model file for a run, a released model or a classifier from elsewhere.

    The arguments are the command's options. Raises `EdgeDermError`, and then writes nothing.
    """
    model, is_onnx = os.fspath(model), file_format == "onnx"
    form = quantize or ("fp16" if is_onnx else "int8")
    _check_options(form, is_onnx, integer_only, noise_budget)
    foreign = _foreign(Path(model), labels, malignant, normalise, has_data=bool(data))
    source = foreign.path if foreign else checkpoint_path(model)
    reading = Reading.from_options(column, map_label)
    inside, outside = _photos_in(in_scope), _photos_in(out_of_scope)
    target: Target = "integer" if integer_only else form
    is_customised = noise_budget is not None or inside or outside
    require_extra("train", "convert")
    if is_onnx:
        require_extra("onnx", "--format onnx")
    Path(out).mkdir(parents=True, exist_ok=True)
    folders = [*map(Path, data)]
    if foreign and source.suffix != ".keras":
        if quantize or integer_only or is_customised or (is_onnx and source.suffix != ".onnx"):
            raise EdgeDermError(f"{source}: is wrapped as it is; only .keras can be converted")
        return _wrapped(foreign, _data_for(foreign, folders, reading), Path(out))
    from train.checkpoints.checkpoint import Checkpoint

    checkpoint: Checkpoint
    dataset: Dataset | None
    if foreign:
        from convert.foreign.from_keras import as_checkpoint

        checkpoint = as_checkpoint(foreign, dataset := _data_for(foreign, folders, reading))
    else:
        checkpoint = Checkpoint.load(model)
        folders = folders or [*checkpoint.data_paths]
        recorded = _INTEGER_MODELS if integer_only else RELEASED_MODELS
        if not folders and (is_customised or model not in recorded):
            raise DataError(f"{source}: give --data, the images that it was trained on")
        reading = reading if column or map_label else checkpoint.run.reading
        dataset = read_and_report(*folders, reading=reading) if folders else None
    from convert.pipeline import convert_checkpoint  # It loads TensorFlow.
    from convert.record import Record, record_path
    from convert.safeguards.feature_checks import ScopeExamples

    evidence = dataset or Record.load(record_path(model, target))
    examples, weights = ScopeExamples(inside, outside), Path(backbones) if backbones else None
    name = source.resolve().parent.name if source.name == CHECKPOINT_FILE else source.stem
    path = Path(out, f"{name}-{FILE_SUFFIXES[target]}.{file_format}")
    if is_onnx:
        from convert.to_onnx.pipeline import convert_to_onnx

        convert_to_onnx(checkpoint, form, evidence, path, weights, examples)
    else:
        convert_checkpoint(checkpoint, target, evidence, path, weights, noise_budget, examples)

    info = read_info(path)
    companion = companion_path(path) if needs_companion(info, path) else None
    if not is_onnx:
        _keep_in_the_store(model, path, companion)
    return Converted(path, companion, info, is_replay=not folders)


def _foreign(
    path: Path, labels: str | None, malignant: str | None, normalise: str | None, has_data: bool
) -> Foreign | None:
    if path.suffix not in SUFFIXES:
        if labels or malignant or normalise:
            options = "--labels, --malignant and --normalise"
            raise EdgeDermError(f"{options} are for a model from elsewhere")
        return None
    foreign = Foreign.from_options(path, labels, malignant, normalise)
    if not has_data:
        raise DataError(f"{path}: give --data, labelled photos that it was not trained on")
    return foreign


def _data_for(foreign: Foreign, folders: Sequence[Path], reading: Reading) -> Dataset:
    dataset = read_and_report(*folders, reading=reading)
    check_labels(dataset, dataset.samples, foreign.labels, foreign.malignant)
    return dataset


def _wrapped(foreign: Foreign, dataset: Dataset, out: Path) -> Converted:
    from convert.foreign.wrapping import wrap

    wrap(foreign, dataset, path := out / f"{foreign.path.stem}-wrapped{foreign.path.suffix}")
    return Converted(path, None, read_info(path), is_replay=False)


def _check_options(form: Form, is_onnx: bool, integer_only: bool, budget: float | None) -> None:
    if is_onnx and (integer_only or form in CHOICES):
        raise EdgeDermError(
            "--format onnx goes with --quantize fp16 or none: "
            "TensorRT takes neither dynamic nor asymmetric int8"
        )
    if integer_only and form != "int8":
        raise EdgeDermError(f"--integer-only goes with --quantize int8, not {form}")
    if budget is not None and (integer_only or form not in CHOICES):
        raise EdgeDermError("--noise-budget goes with the int8 and dynamic forms only")
    if budget is not None and not math.isfinite(budget):
        raise EdgeDermError(f"--noise-budget must be a number, not {budget}")


def _photos_in(folder: PathLike | None) -> list[Path]:
    """Read now, so that a bad one is found before the long work."""
    if folder is None:
        return []
    photos = [Path(path) for path in files_under(os.fspath(folder)) if is_photo(path)]
    if not photos:
        raise DataError(f"{folder}: the folder holds no photos")
    for photo in photos:
        prepare(photo, 8)
    return photos


def _keep_in_the_store(model: str, path: Path, companion: Path | None) -> None:
    """What a released model needs and the package has no room for."""
    kept = [path] if model in REBUILT_MODELS else []
    if companion and model in (ACCURATE_MODEL, *REBUILT_MODELS):
        kept.append(companion)
    for file in kept:
        with replacing(user_folder() / file.name) as scratch:
            shutil.copyfile(file, scratch)
