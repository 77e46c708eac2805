"""From samples and probabilities to the content of evaluation.json. It reads no file."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Probabilities, roc_curve, score
from train.evaluation.groups import FACETS, broken_down, own_facets
from train.evaluation.mistakes import Flags, worst_errors
from train.evaluation.outcomes import Outcomes, Rows
from train.evaluation.reliability import Reliability
from train.evaluation.summary import Summary, resamples_for, summarise

Report = dict[str, Any]
_CURVE_STEPS = 400


def build_report(
    samples: Sequence[Sample],
    probabilities: Probabilities,
    labels: Sequence[str],
    malignant: Sequence[str],
    *,
    seed: int = 0,
    refusals: Sequence[Flags] | None = None,
) -> Report:
    """`probabilities` has a row for each sample and a column for each label.

    `refusals` has each sample's flags, for a model that checks its photos.
    """
    outcomes = Outcomes.of(samples, probabilities, labels, malignant)
    classed = outcomes.only(outcomes.has_class)
    scores = asdict(score(outcomes.truth, probabilities, labels))

    def summary_of(rows: Rows) -> Summary:
        return summarise(outcomes.only(rows), resamples_for(len(samples)), seed)

    return {
        **{name: None if value != value else value for name, value in scores.items()},  # NaN
        "images": len(samples),
        "labels": list(labels),
        "malignant": list(malignant),
        "seed": seed,
        **broken_down(samples, [*FACETS, *own_facets(samples)], summary_of),
        "roc": {
            "malignant": _curve(outcomes.is_malignant, outcomes.risk),
            "classes": {
                label: _curve(classed.truth == index, classed.probabilities[:, index])
                for index, label in enumerate(labels)
            },
        },
        "reliability": Reliability(outcomes).diagram(),
        "errors": worst_errors(samples, outcomes, refusals or [()] * len(samples)),
    }


def _curve(positive: NDArray[np.bool_], scores: NDArray[np.floating]) -> list[list[float]] | None:
    """The ROC curve's corners, less those too close together to be seen."""
    if positive.all() or not positive.any():
        return None
    points = roc_curve(positive, scores)
    (x0, y0), (x1, y1) = np.diff(points[:-1], axis=0).T, np.diff(points[1:], axis=0).T
    points = points[np.concatenate([[True], x0 * y1 != x1 * y0, [True]])]
    moved = np.diff((points.mean(axis=1) * _CURVE_STEPS).astype(int)) > 0
    # Both ends of a move stay, so that a long straight stretch keeps its place.
    return points[np.append(True, moved) | np.append(moved, True)].round(5).tolist()
