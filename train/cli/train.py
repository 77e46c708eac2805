"""`edge-derm train`. TensorFlow loads only after the input is checked."""

import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_runtime.cli.startup import require_train_extra
from edge_runtime.datasets import Dataset, Split
from edge_runtime.datasets.split import PARTS
from edge_runtime.errors import EdgeDermError
from edge_runtime.labels import canonical_label, known_malignant
from edge_runtime.progress import note, printable
from train import run_folder
from train.architecture import BACKBONE_CHOICES, Architecture
from train.cli import BackbonesOption, DataOption, read_and_report
from train.recipes import RECIPES
from train.splitting import Method, make_split


def train(
    model: Annotated[Literal["lite", "fm6"], typer.Argument(metavar="MODEL", help="lite or fm6.")],
    data: DataOption,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Default: runs/MODEL.")
    ] = None,
    split: Annotated[
        Method, typer.Option(help="By lesion, or by image as in the paper.")
    ] = "lesion",
    resume: Annotated[bool, typer.Option("--resume", help="Carry on an unfinished run.")] = False,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: the model's recipe.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="For the split and the training.")
    ] = 0,
    malignant: Annotated[
        str | None, typer.Option(metavar="A,B", help="Which of your own labels are malignant.")
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="lite's network, or FM6's ResNet.")
    ] = None,
    backbones: BackbonesOption = None,
) -> None:
    """Train a model on labelled photos."""
    out, choices = out or Path("runs", model), BACKBONE_CHOICES[model]
    if backbone not in (None, *choices):
        raise EdgeDermError(f"--backbone {backbone}: {model} takes {', '.join(choices)}")
    require_train_extra("train")
    run_folder.check_free(out, resume)
    dataset = read_and_report(data)
    parts = make_split(dataset, split, seed)
    malignant_labels = _malignant_labels(malignant, dataset.labels)
    _describe(dataset, parts)

    from train.checkpoint import Run
    from train.training import train_model

    run = Run(
        Architecture(model, backbone or choices[0]),
        replace(RECIPES[model], seed=seed, epochs=epochs or RECIPES[model].epochs),
        dataset.labels,
        malignant_labels,
        backbone_checksums={},
        trained_on=f"{len(dataset.samples):,} images in {data.resolve().name}",
        licence="that of the training data",
    )
    train_model(run, dataset, parts, out, backbones)
    # A bare name would mean the released model.
    folder = shlex.quote(f"./{out}" if str(out) in RECIPES else str(out))
    print(printable(f"Wrote {out}. Next: edge-derm convert {folder} --quantize int8"))


def _malignant_labels(named: str | None, labels: tuple[str, ...]) -> tuple[str, ...]:
    if named is None:
        if not (known := known_malignant(labels)):
            note("warning: without --malignant, the model will give no probability of malignancy")
        return known
    chosen = {canonical_label(label) for label in named.split(",")}
    if unknown := sorted(chosen - set(labels)):
        raise EdgeDermError(f"--malignant: no label '{unknown[0]}' among {', '.join(labels)}")
    return tuple(sorted(chosen))


def _describe(dataset: Dataset, split: Split) -> None:
    lesions = len({sample.lesion for sample in dataset.samples})
    note(f"{len(dataset.samples):,} images of {lesions:,} lesions")
    if split.method == "lesion" and lesions == len(dataset.samples):
        note("warning: no two images are marked as one lesion; if some are, scores will flatter")
    for part in PARTS:
        sizes = Counter(sample.label for sample in split.samples(dataset, part))
        note(f"  {part:<11}" + "  ".join(f"{label} {sizes[label]}" for label in dataset.labels))
