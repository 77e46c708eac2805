"""`edge-derm calibrate`. It needs no extra."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime import Classifier
from edge_runtime.companion import companion_path
from edge_runtime.datasets import Part, Reading
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.model_file import read_graph, read_split, write_model
from edge_runtime.support.files import replacing
from edge_runtime.support.progress import note, printable
from train.cli import ColumnOption, DataOption, MapLabelOption, read_and_report
from train.evaluation.models import decide_samples
from train.evaluation.recalibration import refit
from train.evaluation.selection import select
from train.evaluation.wording import threshold_rows


def calibrate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A released model, or a model file.")
    ],
    data: DataOption,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Default: NAME-calibrated.tflite."),
    ] = None,
    column: ColumnOption = None,
    map_label: MapLabelOption = None,
) -> None:
    """Refit a model file's prior, thresholds and shortlist to your clinic."""
    classifier = Classifier(model)
    source, info, split = classifier.path, classifier.info, read_split(classifier.path)
    out = out or Path(f"{source.stem}-calibrated{source.suffix}")
    if out.suffix != source.suffix or out.resolve() == source.resolve():
        raise EdgeDermError(f"--out {out}: name a new {source.suffix} file")
    if not (info.checks and info.malignant):
        raise EdgeDermError(f"{source}: has no triage to refit; see `edge-derm convert`")
    dataset = read_and_report(*data, reading=Reading.from_options(column, map_label))
    samples = select(dataset, split, "test", info.labels, info.malignant)
    answered = [
        (sample, decision)
        for sample, decision in zip(samples, decide_samples(classifier, samples), strict=True)
        if not decision.flags
    ]
    if not answered:
        raise DataError(f"{dataset.name}: {info.name} refuses every photo; `infer` says why")
    if refused := len(samples) - len(answered):
        note(f"Left out {refused:,} photos that the model refuses")
    fitted, reasons = refit(info, *zip(*answered, strict=True))

    used: dict[str, Part] = dict.fromkeys((sample.key for sample in samples), "validation")
    with replacing(out) as scratch:
        named = replace(fitted, name=out.name if out.suffix == ".onnx" else out.stem)
        write_model(
            scratch, read_graph(source), named, replace(split, part_of={**split.part_of, **used})
        )
        if (companion := companion_path(source)).is_file() and companion_path(out) != companion:
            with replacing(companion_path(out)) as beside:
                shutil.copyfile(companion, beside)
    print(printable(f"Wrote {out}, fitted on {len(answered):,} photos"))
    print(*(f"{name:<21}{value}" for name, value in threshold_rows(fitted)), *reasons, sep="\n")
    print(printable(f"Use it with: edge-derm infer PHOTO --model {shlex.quote(str(out))}"))
