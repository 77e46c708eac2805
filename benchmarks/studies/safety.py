"""What is refused, and what a second look at a lesion is worth."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
import typer
from PIL import Image

from benchmarks.tables import aligned
from edge_runtime import Classifier, Prediction
from edge_runtime.answers.triage import Triage
from edge_runtime.cascade import Cascade
from edge_runtime.datasets import Sample, read_dataset
from edge_runtime.datasets.metrics import score
from edge_runtime.model_file import read_split
from edge_runtime.photo import Pixels, prepare
from edge_runtime.photo.folders import files_under, is_photo
from train.data import distortions
from train.data.outside_sets import halves
from train.evaluation.decisions import Decision, count_decisions, decisions_of, probabilities_of
from train.evaluation.outcomes import Outcomes

RealData = Annotated[Path, typer.Option(help="The real data, as in docs/development.md.")]
PartOption = Annotated[Literal["test", "validation"], typer.Option(help="The images to score.")]
SCORE_COLUMNS = (
    *("accuracy", "balanced", "malignant AUC", "refused"),
    *("malignant routine", "melanoma routine", "benign routine"),
)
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
    print(*aligned(rows), sep="\n")


def second_looks(
    model: str,
    data: RealData,
    larger: Annotated[str | None, typer.Option(help="The cascade's second model.")] = None,
    part: PartOption = "test",
) -> None:
    """Flip averaging, several photos of a lesion and the cascade, against one plain answer."""
    plain = Classifier(model)
    samples = part_of(plain, data, part)
    ways: dict[str, Classifier | Cascade] = {"plain": plain, "flips": Classifier(model, flips=True)}
    if larger:
        ways[larger] = second = Classifier(larger)
        ways["cascade"] = Cascade(plain, second)
    rows = [["", "images", *SCORE_COLUMNS, "mean ms"]]
    answers: dict[str, list[Prediction]] = {}
    for name, way in ways.items():
        answers[name] = [way.predict(sample.path) for sample in samples]
        milliseconds = np.mean([answer.timing_ms.total for answer in answers[name]])
        cells = score_cells(plain, samples, decisions_of(answers[name]))
        rows.append([name, str(len(samples)), *cells, f"{milliseconds:.1f}"])

    by_lesion = defaultdict(list)
    for sample, answer in zip(samples, answers["plain"], strict=True):
        by_lesion[sample.lesion].append((sample, answer))
    groups = [group for group in by_lesion.values() if len(group) > 1]
    repeated, alone = zip(*(pair for group in groups for pair in group), strict=True)
    together = [plain.combine([answer for _, answer in g]) for g in groups for _ in g]
    for name, found in (("repeated lesions, alone", alone), ("the same, combined", together)):
        rows.append([name, str(len(repeated)), *score_cells(plain, repeated, decisions_of(found))])
    print(*aligned(rows), sep="\n")


def part_of(
    classifier: Classifier, data: Path, part: Literal["test", "validation"]
) -> list[Sample]:
    return read_split(classifier.path).samples(read_dataset(data / "ham10000"), part)


def mask_of(sample: Sample, data: Path) -> np.ndarray:
    return prepare(data / "masks" / f"{sample.path.stem}_segmentation.png", _SIDE)[..., 0] > 127


def score_cells(
    classifier: Classifier, samples: Sequence[Sample], decisions: Sequence[Decision]
) -> list[str]:
    """A cell for each of `SCORE_COLUMNS`."""
    labels, malignant = classifier.info.labels, classifier.info.malignant
    found = Outcomes.of(samples, probabilities_of(decisions), labels, malignant)
    scores = score(found.truth, found.probabilities, labels)
    risks = np.stack([1 - found.risk, found.risk], axis=1)
    area = score(found.is_malignant.astype(np.int64), risks, ("benign", "malignant")).macro_auc
    counts = count_decisions(found, decisions)
    refused = np.mean([decision.triage == "unassessable" for decision in decisions])
    routine = [c["routine"] / max(1, c["images"] - c["unassessable"]) for c in counts.values()]
    figures = [f"{value:.3f}" for value in (scores.accuracy, scores.balanced_accuracy, area)]
    return [*figures, *(f"{share:.1%}" for share in (refused, *routine))]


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
