"""What a model file decided, counted against the truth: triage, refusals and conformal sets."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from edge_runtime import PhotoError, Prediction
from edge_runtime.answers.triage import PhotoType, Triage
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Probabilities
from train.evaluation.groups import broken_down, group_rows, own_facets
from train.evaluation.outcomes import Outcomes, Rows

Counts = dict[str, int]
_LEVELS = ("urgent", "review", "routine")
COLUMNS = ("images", "refused", *_LEVELS, "routine, 95% interval", "truth in set", "set size")
_FACETS = ("data_set", "source", "photo_type", "skin")


class Decision(NamedTuple):
    """A prediction without its maps, so that a large set fits in memory."""

    scores: tuple[float, ...]
    triage: Triage
    candidates: tuple[str, ...]
    flags: tuple[str, ...]
    photo_type: PhotoType | None


def decisions_of(answers: Iterable[Prediction | PhotoError]) -> list[Decision]:
    decisions = []
    for answer in answers:
        if isinstance(answer, PhotoError):
            raise answer
        said = (answer.triage, answer.candidates or (), answer.flags, answer.photo_type)
        decisions.append(Decision((*answer.scores.values(),), *said))
    return decisions


def probabilities_of(decisions: Sequence[Decision]) -> Probabilities:
    return np.array([decision.scores for decision in decisions], np.float32)


def triage_report(
    samples: Sequence[Sample], decisions: Sequence[Decision], outcomes: Outcomes
) -> dict[str, Any]:
    def counted(rows: Rows) -> dict[str, Counts]:
        return count_decisions(outcomes.only(rows), [decisions[row] for row in rows])

    facets = [*_FACETS, *own_facets(samples)]
    facets = [facet for facet in facets if len(group_rows(samples, facet)) > 1]
    return broken_down(samples, facets, counted)


def count_decisions(outcomes: Outcomes, decisions: Sequence[Decision]) -> dict[str, Counts]:
    """For the malignant images, the melanomas among them, and the benign ones."""
    sides = dict(zip(outcomes.labels, outcomes.malignant_class.tolist(), strict=True))

    def is_covered(row: int) -> bool:
        candidates = decisions[row].candidates
        if outcomes.has_class[row]:
            return outcomes.labels[outcomes.truth[row]] in candidates
        return outcomes.is_malignant[row] in [sides[label] for label in candidates]

    def counts(rows: list[int]) -> Counts:
        levels = Counter(decisions[row].triage for row in rows)
        return {
            "images": len(rows),
            "lesions": len(set(outcomes.lesion[rows].tolist())),
            **{level: levels[level] for level in get_args(Triage)},
            "covered": sum(map(is_covered, rows)),
            "candidates": sum(len(decisions[row].candidates) for row in rows),
        }

    groups = {"malignant": outcomes.is_malignant, "melanoma": outcomes.is_melanoma}
    groups["benign" if any(sides.values()) else "all"] = ~outcomes.is_malignant
    return {
        name: counts(np.flatnonzero(rows).tolist()) for name, rows in groups.items() if rows.any()
    }


def cells(counts: Counts) -> list[str]:
    """A cell for each of `COLUMNS`. Shares are of the images that were not refused."""
    assessed = counts["images"] - counts["unassessable"]
    sizes = [f"{counts['images']:,}", f"{counts['unassessable']:,}"]
    if not assessed:
        return [*sizes, *"-" * (len(COLUMNS) - 2)]
    *levels, covered = (f"{counts[key] / assessed:.1%}" for key in (*_LEVELS, "covered"))
    # A lesion's images vary together, so they count as one.
    low, high = wilson_interval(counts["routine"] / assessed, min(assessed, counts["lesions"]))
    set_size = f"{counts['candidates'] / assessed:.2f}"
    return [*sizes, *levels, f"{low:.1%} to {high:.1%}", covered, set_size]


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """95%, and unlike a resampled one it is not empty when nothing was missed."""
    weight = 1.96**2 / count
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    low, high = ((share + weight / 2 + sign * reach) / (1 + weight) for sign in (-1, 1))
    return max(0.0, low), high


def group_rows_of(groups: dict[str, dict[str, Counts]]) -> list[list[str]]:
    return [
        [f"{truth}, {name}", *cells(counts)]
        for name, by_truth in groups.items()
        for truth, counts in by_truth.items()
    ]


def rows_of(report: dict[str, Any], *, sources: bool = True) -> list[list[str]]:
    parts = {"": report["overall"]}
    if sources:
        parts |= {f", without {name}": rest for name, rest in report["without_source"].items()}
    return [
        [group + suffix, *cells(counts)]
        for suffix, groups in parts.items()
        for group, counts in groups.items()
    ]
