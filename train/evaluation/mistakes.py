"""The errors that most deserve a look."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets import Sample
from train.evaluation.outcomes import Outcomes

SHOWN_OF_EACH_KIND = 8
Flags = tuple[str, ...]


def worst_errors(
    samples: Sequence[Sample], outcomes: Outcomes, refusals: Sequence[Flags]
) -> list[dict[str, Any]]:
    """The kinds of error that occur, gravest first, each with its surest cases, one a lesion."""
    refused = np.array([bool(flags) for flags in refusals])
    missed = outcomes.is_malignant & ~outcomes.malignant_class[outcomes.top]
    melanoma = outcomes.is_melanoma
    wrong_label = (outcomes.top != outcomes.truth) & outcomes.has_class & ~missed
    kinds: dict[str, tuple[NDArray[np.bool_], NDArray[np.floating]]] = {
        "missed melanoma": (missed & melanoma & ~refused, outcomes.risk),
        "missed malignancy": (missed & ~melanoma & ~refused, outcomes.risk),
        "wrong label": (wrong_label & ~refused, outcomes.belief_in_truth),
        "refused": (refused, -outcomes.is_malignant.astype(float)),
    }
    found = []
    for kind, (wrong, doubt) in kinds.items():
        rows = np.flatnonzero(wrong)
        rows = rows[np.argsort(doubt[rows], kind="stable")]
        first_of_lesion = np.sort(np.unique(outcomes.lesion[rows], return_index=True)[1])
        shown = rows[first_of_lesion[:SHOWN_OF_EACH_KIND]]
        worst = [_describe(samples[row], outcomes, row, refusals[row]) for row in shown]
        if worst:
            found.append({"kind": kind, "images": len(rows), "worst": worst})
    return found


def _describe(sample: Sample, outcomes: Outcomes, row: int, flags: Flags) -> dict[str, Any]:
    label = outcomes.labels[outcomes.truth[row]] if outcomes.has_class[row] else sample.label
    described: dict[str, Any] = {"image": str(sample.path), "label": label}
    if flags:
        return described | {"flags": list(flags)}
    has_risk = outcomes.malignant_class.any()
    return described | {
        "top": outcomes.labels[outcomes.top[row]],
        "malignant_probability": float(outcomes.risk[row]) if has_risk else None,
        "probabilities": dict(
            zip(outcomes.labels, outcomes.probabilities[row].tolist(), strict=True)
        ),
    }
