"""Which images a model may be scored on, and what it had seen of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from edge_runtime.datasets import Dataset, Part, Sample, Split
from edge_runtime.datasets.pixels import class_numbers
from edge_runtime.errors import DataError
from edge_runtime.support.progress import note

Exposure = Literal["train", "validation", "same lesion", "unseen"]
INCLUDE_OPTION = "--include-trained"


def select(
    dataset: Dataset,
    split: Split,
    part: Part | Literal["all"],
    labels: Sequence[str],
    malignant: Sequence[str],
) -> list[Sample]:
    if part == "all":
        samples = list(dataset.samples)
    elif part == "test":
        samples = split.held_out(dataset)
        if learned := len(dataset.samples) - len(samples):
            note(f"Left out {learned:,} images of the model's training and validation lesions")
    else:
        samples = split.samples(dataset, part)
    if not samples:
        raise DataError(
            f"{dataset.name}: no images are left for the model's {part} part; "
            f"`evaluate {INCLUDE_OPTION}` scores those that it learned from"
        )
    check_labels(dataset, samples, labels, malignant)
    return samples


def check_labels(
    dataset: Dataset, samples: Sequence[Sample], labels: Sequence[str], malignant: Sequence[str]
) -> None:
    """An unfamiliar label may be a cancer's, so its images are never left out unasked."""
    numbers = class_numbers(labels)
    scored = {label for label, number in numbers.items() if number >= 0 or malignant}
    if broad := sum(sample.label in scored and numbers[sample.label] < 0 for sample in samples):
        note(
            f"{broad:,} images are of none of the model's classes, and count as benign or malignant"
        )
    if unknown := Counter(sample.label for sample in samples if sample.label not in scored):
        counts = ", ".join(f"{label} ({count:,})" for label, count in sorted(unknown.items()))
        raise DataError(
            f"{dataset.name}: labels that the model does not know: {counts}; it knows "
            f'{", ".join(labels)}. Say what each is, as in --map-label "{min(unknown)}=malignant" '
            "or =benign, or leave it out with nothing after the ="
        )


def exposures(samples: Sequence[Sample], dataset: Dataset, split: Split) -> list[Exposure]:
    """For each sample, how the model met it before: itself, through its lesion, or not at all."""
    learned = split.learned_groups(dataset)

    def exposure(sample: Sample) -> Exposure:
        part = split.part_of.get(sample.key, "test")
        if part != "test":
            return part
        return "same lesion" if sample.group in learned else "unseen"

    return [exposure(sample) for sample in samples]


def cautions(seen: Sequence[Exposure], part: Part | Literal["all"]) -> list[str]:
    """Sentences that must go wherever the figures go."""
    counts = Counter(seen)
    familiar = f"{len(seen) - counts['unseen']:,} of the {len(seen):,} images"
    if counts["unseen"] == len(seen):
        return []
    if part == "all":
        return [
            f"NOT A FAIR TEST: with {INCLUDE_OPTION}, {familiar} show lesions that the model "
            "was trained or validated on. Every figure is flattered."
        ]
    if part == "validation":
        return ["These are the validation images, which chose the model. Expect less on new ones."]
    return [
        f"The split is by image: {familiar} show a lesion that the model learned from, "
        "which flatters every figure."
    ]
