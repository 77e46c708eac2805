"""What is refused, and what a second look at a lesion is worth."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
import typer
from PIL import Image

from edge_runtime import Classifier
from edge_runtime.answers.triage import Triage
from edge_runtime.cascade import Cascade
from edge_runtime.datasets import Sample, read_dataset
from edge_runtime.diagnoses import is_melanoma, known_malignant
from edge_runtime.model_file import read_split
from edge_runtime.photo import Pixels, prepare
from edge_runtime.photo.folders import files_under, is_photo
from edge_runtime.support.tables import aligned
from train.cli import DataOption, read_and_report
from train.data import distortions
from train.data.outside_sets import halves
from train.evaluation.decisions import decisions_of

RealData = Annotated[Path, typer.Option(help="The real data, as in docs/development.md.")]
PartOption = Annotated[Literal["test", "validation"], typer.Option(help="The images to score.")]
_SIDE, _PATCH = 224, 80
_SPOILED: dict[str, Callable[[Pixels], Pixels]] = {
    "Blur of 2 px": partial(distortions.blurred, radius=2),
    "Blur of 4 px": partial(distortions.blurred, radius=4),
    "Exposure x0.25": partial(distortions.with_gains, gains=0.25),
    "Exposure x2": partial(distortions.with_gains, gains=2),
    "Greyscale": distortions.greyscale,
}


def refusals(
    model: str,
    data: RealData,
    objects: Annotated[Path | None, typer.Option(help="A folder of everyday photos.")] = None,
) -> None:
    """Triage of what should and should not be refused, on images that tuned nothing."""
    classifier = Classifier(model)
    test = part_of(classifier, data, "test")
    some = [prepare(sample.path, _SIDE) for sample in test[::10]]
    others = halves(data / "other_clinics").reporting
    melanomas = [s.path for s in read_dataset(data / "other_clinics").samples if s.label == "mel"]
    sets: dict[str, Iterable[Pixels]] = {
        "Other clinics, second half": map(_stored_like_ham10000, others),
        "Other clinics, all melanomas": map(_stored_like_ham10000, melanomas),
        "Phone photos, second half": map(_stored_like_ham10000, halves(data / "phone_photos")[1]),
        **{name: map(spoil, some) for name, spoil in _SPOILED.items()},
        "Skin beside a lesion": _blank_skin(test[::3], data),
    }
    if objects:
        sets["Everyday photos"] = (
            prepare(p, _SIDE) for p in files_under(str(objects)) if is_photo(p)
        )
    rows = [["images", "", *get_args(Triage)]]
    for name, images in sets.items():
        levels = [decision.triage for decision in decisions_of(classifier.predict_many(images))]
        rows.append([name, str(len(levels)), *(str(levels.count(x)) for x in get_args(Triage))])
    print(*aligned(rows, 1), sep="\n")


def second_looks(
    model: str,
    larger: Annotated[str, typer.Argument(help="The cascade's second model.")],
    data: DataOption,
    part: PartOption = "test",
    images: Annotated[int | None, typer.Option(min=2, help="Score only this many.")] = None,
) -> None:
    """The cascade against each of its models alone, a photo at a time."""
    first, second = Classifier(model), Classifier(larger)
    samples = read_split(first.path).samples(read_and_report(*data), part)[:images]
    ways: dict[str, Classifier | Cascade] = {model: first, larger: second}
    ways["cascade"] = Cascade(first, second)
    melanoma = np.array([is_melanoma(sample.label) for sample in samples])
    benign = np.array([not known_malignant([sample.label]) for sample in samples])
    rows = [["", "melanomas routine", "urgent", "benign routine", "urgent", larger, "mean ms"]]
    for name, way in ways.items():
        answers = [way.predict(sample.path) for sample in samples]
        levels = np.array([answer.triage for answer in answers])
        counts = (
            f"{np.sum(levels[kind] == level)} of {kind.sum()}"
            for kind in (melanoma, benign)
            for level in ("routine", "urgent")
        )
        asked = np.mean([answer.model == second.info.name for answer in answers])
        milliseconds = np.mean([answer.timing_ms.total for answer in answers])
        rows.append([name, *counts, f"{asked:.0%}", f"{milliseconds:.1f}"])
    print(*aligned(rows, 1), sep="\n")


def part_of(
    classifier: Classifier, data: Path, part: Literal["test", "validation"]
) -> list[Sample]:
    return read_split(classifier.path).samples(read_dataset(data / "ham10000"), part)


def mask_of(sample: Sample, data: Path) -> np.ndarray:
    return prepare(data / "masks" / f"{sample.path.stem}_segmentation.png", _SIDE)[..., 0] > 127


def _stored_like_ham10000(path: Path) -> Pixels:
    """Otherwise a set's size and compression could give it away."""
    with Image.open(path) as image:
        square = image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    return distortions.as_jpeg(np.asarray(square), 95)


def _blank_skin(samples: Sequence[Sample], data: Path) -> Iterator[Pixels]:
    """Enlarged, so it is also softer than a real photo of bare skin."""
    top = (_SIDE - _PATCH) // 2
    patch = np.s_[top : top + _PATCH, :_PATCH]
    for sample in samples:
        if not mask_of(sample, data)[patch].any():
            yield prepare(prepare(sample.path, _SIDE)[patch], _SIDE)
