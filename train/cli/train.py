"""`edge-derm train`. Keras loads only after the input is checked."""

import os
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from edge_runtime.datasets import Dataset, Split
from edge_runtime.datasets.split import PARTS
from edge_runtime.diagnoses import canonical_label, known_malignant
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.model_file.store import RELEASED_MODELS
from edge_runtime.support.extras import require_extra
from edge_runtime.support.progress import note, printable
from train.checkpoints import run_folder
from train.checkpoints.locations import checkpoint_path
from train.checkpoints.run import Run
from train.cli import BackbonesOption, DataOption, read_and_report
from train.cluster import read_cluster
from train.data.splitting import Method, make_split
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
    resume: Annotated[bool, typer.Option("--resume", help="Carry on an unfinished run.")] = False,
    recipe: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FILE", help="paper, head, robust or a TOML file; may repeat."),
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
        str | None, typer.Option(metavar="NAME", help="lite's network, or a fusion model's ResNet.")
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
    if worker == 0:
        run_folder.check_free(out, resume)

    dataset = read_and_report(*data)
    for name in teachers:
        if tuple(map(canonical_label, known := parents[name].run.labels)) != dataset.labels:
            raise DataError(
                f"{dataset.name}: has the labels {', '.join(dataset.labels)}, and the teacher "
                f"{name} has {', '.join(known)}; fine-tune it on this data first, with --from"
            )
    parts = make_split(dataset, split, settings.seed, [each.split for each in parents.values()])
    earlier = [each.run for each in parents.values()]
    sizes = Counter(sample.data_set for sample in dataset.samples)
    trained_on = "; ".join(f"{sizes[name]:,} images in {name}" for name in sorted(sizes))
    run = Run(
        architecture,
        settings,
        dataset.labels,
        _malignant_labels(malignant, dataset.labels, earlier),
        backbone_checksums={},
        trained_on=_joined([each.trained_on for each in earlier], trained_on),
        licence=_joined([each.licence for each in earlier], "that of the training data"),
        started_from=start and _reference(start),
        teachers=tuple(map(_reference, teachers)),
        framing="trim",
        photo_types=tuple(sorted({s.photo_type for s in parts.samples(dataset, "train")})),
    )
    _describe(dataset, parts)

    os.environ["KERAS_BACKEND"] = backend
    from train.training import train_model

    teaching = [parents[name] for name in teachers]
    train_model(run, dataset, parts, out, backbones, parents.get(start or ""), teaching)
    if worker == 0:
        # A bare name would mean the released model.
        folder = shlex.quote(f"./{out}" if str(out) in get_args(ModelName) else str(out))
        print(printable(f"Wrote {out}. Next: edge-derm convert {folder} --quantize int8"))


def _joined(inherited: list[str], own: str) -> str:
    return "; ".join(dict.fromkeys(part for text in [*inherited, own] for part in text.split("; ")))


def _reference(model: str) -> str:
    """A name for a checkpoint that holds in any folder."""
    if model in RELEASED_MODELS:
        return model
    return str(checkpoint_path(model).resolve())


def _malignant_labels(
    named: str | None, labels: tuple[str, ...], parents: list[Run]
) -> tuple[str, ...]:
    if named is None:
        known = known_malignant(labels)
        known = next((run.malignant for run in parents if run.labels == labels), known)
        if not known:
            note("warning: without --malignant, the model will give no probability of malignancy")
        return known
    chosen = {canonical_label(label) for label in named.split(",")}
    if unknown := sorted(chosen - set(labels)):
        raise EdgeDermError(f"--malignant: no label '{unknown[0]}' among {', '.join(labels)}")
    cancers = {label for label in labels if known_malignant([label])}
    return tuple(sorted(chosen | cancers))


def _describe(dataset: Dataset, split: Split) -> None:
    lesions = len({sample.lesion for sample in dataset.samples})
    note(f"{len(dataset.samples):,} images of {lesions:,} lesions")
    if split.method == "lesion" and lesions == len(dataset.samples):
        note("warning: no two images are marked as one lesion; if some are, scores will flatter")
    labels = sorted({sample.label for sample in dataset.samples})
    for part in PARTS:
        sizes = Counter(sample.label for sample in split.samples(dataset, part))
        note(f"  {part:<11}" + "  ".join(f"{label} {sizes[label]}" for label in labels))
