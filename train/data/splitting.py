"""Seeded, stratified splits."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from edge_runtime.datasets import Dataset, Part, Sample, Split
from edge_runtime.datasets.split import PARTS
from edge_runtime.errors import DataError
from edge_runtime.support.progress import note

Method = Literal["lesion", "paper"]
Group = list[Sample]

SHARES: dict[Method, dict[Part, float]] = {
    "lesion": {"train": 0.70, "validation": 0.15, "test": 0.15},
    # The paper's 80/20 by image, with validation taken from the 80 and not from the test part.
    "paper": {"train": 0.70, "validation": 0.10, "test": 0.20},
}


_WITHOUT_TEST: dict[Part, float] = {"train": 0.82, "validation": 0.18}
_FOR_FITTING: dict[Part, float] = {"train": 0.25, "validation": 0.75}


def make_split(
    dataset: Dataset,
    method: Method,
    seed: int,
    earlier: Sequence[Split] = (),
    shares: dict[Part, float] | None = None,
) -> Split:
    """`lesion` keeps the images of a patient or lesion in one part; `paper` goes image by image.

    `earlier` are the splits of models that the run learns from. What they learned stays learned.
    Each data set is split by itself, so that adding another one moves none of its images.
    """
    if len(dataset.labels) < 2:
        raise DataError(f"{dataset.name}: training needs two classes or more, and found one")
    by_set: dict[str, list[Sample]] = defaultdict(list)
    for sample in dataset.samples:
        by_set[sample.data_set].append(sample)
    part_of: dict[str, Part] = {}
    known = [split.part_of for split in earlier]
    # Those that share lesions with another data set come last, and follow it.
    for name in sorted(by_set, key=lambda name: (any(s.twins for s in by_set[name]), name)):
        for groups in _groups_by_label(by_set[name], method, seed):
            part_of |= _deal(groups, shares or SHARES[method], [*known, part_of])
    _check_classes(dataset, part_of, method, is_fresh=not earlier)
    learned = {key for parts in known for key, part in parts.items() if part != "test"}
    elsewhere: dict[str, Part] = dict.fromkeys(sorted(learned), "train")
    return Split(method, seed, elsewhere | part_of)


def fold_splits(dataset: Dataset, folds: int, seed: int, earlier: Sequence[Split]) -> list[Split]:
    """For cross-validation: each patient or lesion that no earlier model learned is tested once."""
    learned = set().union(*(split.learned_groups(dataset) for split in earlier))
    new = [sample for sample in dataset.samples if sample.group not in learned]
    groups = [group for of_label in _groups_by_label(new, "lesion", seed) for group in of_label]
    if len(groups) < folds:
        raise DataError(f"{dataset.name}: has {len(groups)} new lesions for {folds} folds")
    untested = [
        replace(split, part_of={k: part for k, part in split.part_of.items() if part != "test"})
        for split in earlier
    ]
    tests = (
        Split(
            "lesion", seed, {sample.key: "test" for group in groups[k::folds] for sample in group}
        )
        for k in range(folds)
    )
    return [make_split(dataset, "lesion", seed, [*untested, test], _WITHOUT_TEST) for test in tests]


def fitting_split(dataset: Dataset) -> Split:
    """For a model from elsewhere: a quarter sets its int8 ranges, and the rest its thresholds."""
    return make_split(dataset, "lesion", 0, [Split("lesion", 0, {})], _FOR_FITTING)


def _groups_by_label(samples: list[Sample], method: Method, seed: int) -> list[list[Group]]:
    """A group counts for the rarest of its labels, which is the hardest to share out."""
    groups: dict[str, Group] = defaultdict(list)
    for sample in samples:
        groups[sample.group if method == "lesion" else sample.key].append(sample)
    sizes = Counter(sample.label for sample in samples)
    by_label: dict[str, list[Group]] = defaultdict(list)
    # Ordering by digest gives the same shuffle in every version of Python and NumPy.
    for name in sorted(groups, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest()):
        rarest = min((sizes[sample.label], sample.label) for sample in groups[name])[1]
        by_label[rarest].append(groups[name])
    return [by_label[label] for label in sorted(by_label)]


def _deal(
    groups: list[Group], shares: dict[Part, float], known: Sequence[Mapping[str, Part]]
) -> dict[str, Part]:
    """Give each new group to the part that is furthest below its share of the images."""

    def known_part(group: Group) -> Part | None:
        keys = [key for sample in group for key in (sample.key, *sample.twins)]
        seen = {parts.get(key) for parts in known for key in keys}
        return next((part for part in PARTS if part in seen), None)

    sizes: Counter[Part] = Counter()
    part_of = {}
    placed = [(known_part(group), group) for group in groups]
    for kept, group in sorted(placed, key=lambda pair: pair[0] is None):
        part = kept or min(shares, key=lambda part: sizes[part] / shares[part])
        sizes[part] += len(group)
        part_of.update({sample.key: part for sample in group})
    return part_of


def _check_classes(
    dataset: Dataset, part_of: Mapping[str, Part], method: Method, *, is_fresh: bool
) -> None:
    """A model that starts from nothing needs every class in every part."""
    by_label = defaultdict(list)
    for sample in dataset.samples:
        by_label[sample.label].append(sample)
    for label in dataset.labels:
        samples = by_label[label]
        groups = len({sample.group if method == "lesion" else sample.key for sample in samples})
        parts = {part_of[sample.key] for sample in samples}
        if groups < len(PARTS):
            problem = (
                f"{dataset.name}: the label '{label}' ({samples[0].path.name}) has too few lesions "
                f"or patients to split: {groups}, and 3 are needed. Is it mistyped?"
            )
            if is_fresh:
                raise DataError(problem)
            note(f"warning: {problem}")
        elif missing := [part for part in PARTS[:2] if part not in parts]:
            raise DataError(
                f"{dataset.name}: no '{label}' is left for the {missing[0]} part, since a "
                "patient's images, and an earlier model's, keep their parts; add new images of it"
            )
    if "validation" not in {part_of[s.key] for label in dataset.labels for s in by_label[label]}:
        raise DataError(f"{dataset.name}: too few lesions to leave any for the validation part")
