"""`edge-derm train`. Keras loads only after the input is checked."""

import os
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from edge_runtime.datasets import Dataset, Reading, Split
from edge_runtime.datasets.split import PARTS
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file.store import RELEASED_MODELS
from edge_runtime.support.extras import require_extra
from edge_runtime.support.progress import note, printable
from train.checkpoints import run_folder
from train.checkpoints.describing import labels_for, malignant_labels, photo_types_in, provenance
from train.checkpoints.locations import CHECKPOINT_FILE, checkpoint_path, fold_folder
from train.checkpoints.run import Run
from train.cli import BackbonesOption, ColumnOption, DataOption, MapLabelOption, read_and_report
from train.cluster import read_cluster
from train.data.splitting import Method, fold_splits, make_split
from train.models.descriptions import DESCRIPTIONS, ModelName


def train(
    model: Annotated[
        ModelName, typer.Argument(metavar="MODEL", help="lite, plus, fm1 to fm6, or fm6-fast.")
    ],
    data: DataOption,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Default: runs/MODEL.")
    ] = None,
    split: Annotated[
        Method, typer.Option(help="By lesion, or by image as in the paper.")
    ] = "lesion",
    folds: Annotated[
        int | None,
        typer.Option(min=2, max=20, metavar="K", help="Cross-validate: train K models."),
    ] = None,
    column: ColumnOption = None,
    map_label: MapLabelOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on an unfinished run.")] = False,
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE", help="paper, head, robust, clinics or a TOML file; may repeat."
        ),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Fine-tune a released model or a run."),
    ] = None,
    teacher: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Distil a released model or a run; may repeat."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the recipe's.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**31 - 1, metavar="N", help="For the split and the training."),
    ] = None,
    malignant: Annotated[
        str | None, typer.Option(metavar="A,B", help="Which of your own labels are malignant.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="lite's network or timm/NAME, or a ResNet.")
    ] = None,
    backbones: BackbonesOption = None,
    backend: Annotated[
        Literal["tensorflow", "jax"], typer.Option(help="What Keras computes with.")
    ] = "tensorflow",
) -> None:
    """Train a model on labelled photos."""
    require_extra("train", "train")
    from train.checkpoints.checkpoint import Checkpoint
    from train.recipes.planning import plan_architecture, plan_recipe

    out, (worker, workers) = out or Path("runs", model), read_cluster()
    if backend == "jax" and workers > 1:
        raise EdgeDermError("--backend jax: uses one device, and TF_CONFIG lists several workers")
    if backend == "jax":
        require_extra("jax", "--backend jax")
    teachers = list(dict.fromkeys(teacher or []))
    if original := DESCRIPTIONS[model].stands_in_for:
        if len(teachers) > 1:
            raise EdgeDermError(f"--teacher: {model} stands in for one {original}, so name one")
        start = start or next(iter(teachers), original)
        teachers = teachers or [start]
    settings = plan_recipe(
        model, recipe or [], bool(start), bool(teachers), epochs=epochs, seed=seed
    )
    parents = {name: Checkpoint.load(name) for name in dict.fromkeys((start, *teachers)) if name}
    architecture = plan_architecture(
        model, backbone, settings, parents[start].run if start else None
    )
    folders = [fold_folder(out, number + 1) for number in range(folds)] if folds else [out]
    if folds and split != "lesion":
        raise EdgeDermError("--folds keeps each lesion together, so it cannot go with --split")
    finished = [f for f in folders if folds and resume and (f / CHECKPOINT_FILE).exists()]
    for folder in {out, *folders} - {*finished} if worker == 0 else ():
        run_folder.check_free(folder, resume)

    reading = Reading.from_options(column, map_label)
    dataset = read_and_report(*data, reading=reading)
    earlier = {name: parent.run for name, parent in parents.items()}
    labels = labels_for(dataset, earlier, teachers)
    known = [parent.split for parent in parents.values()]
    splits = (
        fold_splits(dataset, folds, settings.seed, known)
        if folds
        else [make_split(dataset, split, settings.seed, known)]
    )
    photo_types = photo_types_in(dataset, splits[0])
    if start and parents[start].probes and earlier[start].architecture == architecture:
        photo_types.update(earlier[start].photo_types)  # Its probes can still tell them apart.
    run = Run(
        architecture,
        settings,
        labels,
        malignant_labels(malignant, labels, [*earlier.values()]),
        {},
        *provenance(dataset, [*earlier.values()]),
        started_from=start and _reference(start),
        teachers=tuple(map(_reference, teachers)),
        framing="trim",
        photo_types=tuple(sorted(photo_types)),
        reading=reading,
    )

    os.environ["KERAS_BACKEND"] = backend
    from train.training import train_model

    teaching = [parents[name] for name in teachers]
    for folder in folders:  # `evaluate` can then tell that a fold is still to come.
        folder.mkdir(parents=True, exist_ok=True)
    for folder, parts in zip(folders, splits, strict=True):
        if folder not in finished:
            _describe(dataset, parts)
            train_model(run, dataset, parts, folder, backbones, parents.get(start or ""), teaching)
    if worker == 0:
        # A bare name would mean the released model.
        name = shlex.quote(f"./{out}" if str(out) in get_args(ModelName) else str(out))
        step = (
            f"evaluate {name} with the same --data" if folds else f"convert {name} --quantize int8"
        )
        print(printable(f"Wrote {out}. Next: edge-derm {step}"))


def _reference(model: str) -> str:
    """A name for a checkpoint that holds in any folder."""
    if model in RELEASED_MODELS:
        return model
    return str(checkpoint_path(model).resolve())


def _describe(dataset: Dataset, split: Split) -> None:
    lesions = len({sample.lesion for sample in dataset.samples})
    note(f"{len(dataset.samples):,} images of {lesions:,} lesions")
    if split.method == "lesion" and lesions == len(dataset.samples):
        note("warning: no two images are marked as one lesion; if some are, scores will flatter")
    labels = sorted({sample.label for sample in dataset.samples})
    for part in PARTS:
        sizes = Counter(sample.label for sample in split.samples(dataset, part))
        note(f"  {part:<11}" + "  ".join(f"{label} {sizes[label]}" for label in labels))
