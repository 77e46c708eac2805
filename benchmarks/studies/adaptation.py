"""What a few photos from a new source gain there, and what the other sources lose."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import auc
from edge_runtime.errors import DataError
from edge_runtime.support.extras import require_extra
from edge_runtime.support.tables import aligned
from train.checkpoints.locations import checkpoint_path
from train.cli import DataOption, read_and_report
from train.cli.train import train
from train.data.splitting import make_split
from train.evaluation.models import CheckpointModel
from train.evaluation.outcomes import Outcomes


def adaptation(
    model: Literal["lite", "plus"],
    data: DataOption,
    source: Annotated[str, typer.Option(help="One that the model has not met.")],
    photos: Annotated[list[int], typer.Option(min=10, help="May repeat.")],
    part: Literal["test", "validation"] = "test",
    out: Annotated[Path | None, typer.Option(help="Keep the runs here.")] = None,
) -> None:
    """Fine-tune on some of one source's training photos, and score it and the sources known."""
    require_extra("train", "this benchmark")
    dataset, parent = read_and_report(*data), CheckpointModel(str(checkpoint_path(model)), None)
    split = make_split(dataset, "lesion", 0, [parent.split])
    pool = [s for s in split.samples(dataset, "train") if s.metadata.source == source]
    if len(pool) < max(photos) or any(s.key in parent.split.part_of for s in pool):
        raise DataError(f"--source {source}: needs {max(photos)} photos, all new to {model}")
    scored = split.samples(dataset, part)
    new = [sample for sample in scored if sample.metadata.source == source]
    known = [sample for sample in scored if sample.key in parent.split.part_of]

    rows = [["photos", f"AUC, {len(new)} new", f"AUC, {len(known)} known", "BCC called BCC"]]
    rows.append(["0", *_figures(parent, new, known)])
    with tempfile.TemporaryDirectory() as scratch:
        for count in photos:
            clinic, run = (Path(out or scratch, f"{name}-{count}") for name in ("clinic", "run"))
            for sample in pool[:count]:  # They are in order of digest, so this is a fair draw.
                (folder := clinic / sample.label / sample.lesion).mkdir(parents=True, exist_ok=True)
                shutil.copy(sample.path, folder)
            train(model, [clinic], run, start=model)
            rows.append([str(count), *_figures(CheckpointModel(str(run), None), new, known)])
    print(*aligned(rows, 1), sep="\n")


def _figures(model: CheckpointModel, *sets: Sequence[Sample]) -> list[str]:
    outcomes = [Outcomes.of(s, model.probabilities(s), model.labels, model.malignant) for s in sets]
    bcc = model.labels.index("bcc")
    calls = outcomes[-1].top[outcomes[-1].truth == bcc]
    areas = (auc(each.is_malignant, each.risk.astype("f")) for each in outcomes)
    return [*(f"{area:.3f}" for area in areas), f"{(calls == bcc).sum()} of {len(calls)}"]
