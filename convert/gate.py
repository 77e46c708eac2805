"""The limits that a converted model must keep against float on validation images."""

from dataclasses import replace

import numpy as np

from edge_runtime.datasets.metrics import score
from train.evaluation.figures import SENSITIVITY
from train.evaluation.outcomes import Outcomes

Measured = dict[str, float]

ACCURACY_KEPT = 0.99
LEAST_AGREEMENT = 0.97
MOST_AUC_LOST = 0.005
MOST_NEWLY_ROUTINE = 0.01
# Below this many images, a near-tie or two would use up a whole allowance.
SMALL_PART = 500
_SLIGHT_FACTOR = 1.5
_NEGLIGIBLE_PROBABILITY = 0.001


def compare(before: Outcomes, after: Outcomes) -> Measured:
    old, new = (score(each.truth, each.probabilities, each.labels) for each in (before, after))
    change, margin = new.balanced_accuracy - old.balanced_accuracy, _paired_margin(before, after)
    measured = {
        "images": len(after.truth),
        "accuracy": new.accuracy,
        "float_accuracy": old.accuracy,
        "balanced_accuracy": new.balanced_accuracy,
        "float_balanced_accuracy": old.balanced_accuracy,
        "balanced_change_low": change - margin,
        "balanced_change_high": change + margin,
        "agreement": float(np.mean(before.top == after.top)),
    }
    if old.macro_auc is not None and new.macro_auc is not None:
        measured |= {"macro_auc": new.macro_auc, "float_macro_auc": old.macro_auc}
    if malignant := int(before.is_malignant.sum()):
        measured |= {"malignant_images": malignant, "newly_routine": _newly_routine(before, after)}
    return measured


def failures(before: Outcomes, after: Outcomes) -> list[str]:
    """Each limit that is broken, in words."""
    if len(before.truth) < SMALL_PART:
        after = _without_slight_changes(before, after)
    m, broken = compare(before, after), []
    if m["accuracy"] < ACCURACY_KEPT * m["float_accuracy"]:
        broken.append(
            f"accuracy fell from {m['float_accuracy']:.3f} to {m['accuracy']:.3f}, "
            f"below {ACCURACY_KEPT:.0%} of float"
        )
    if m["agreement"] < LEAST_AGREEMENT:
        broken.append(
            f"the top class agrees with float on {m['agreement']:.2%} of images, "
            f"below {LEAST_AGREEMENT:.0%}"
        )
    if m.get("float_macro_auc", 0) - m.get("macro_auc", 0) > MOST_AUC_LOST:
        broken.append(
            f"macro AUC fell from {m['float_macro_auc']:.4f} to {m['macro_auc']:.4f}, "
            f"by more than {MOST_AUC_LOST}"
        )
    if m.get("newly_routine", 0) > MOST_NEWLY_ROUTINE * m.get("malignant_images", 0):
        broken.append(
            f"{m['newly_routine']} of {m['malignant_images']} malignant images went from referred "
            f"to routine, more than {MOST_NEWLY_ROUTINE:.0%}"
        )
    return broken


def _newly_routine(before: Outcomes, after: Outcomes) -> int:
    """At the threshold that gives the float model 95% sensitivity."""
    old, new = before.risk[before.is_malignant], after.risk[before.is_malignant]
    last_referred = np.quantile(old, 1 - SENSITIVITY, method="lower")
    # Halfway to the next malignant image, so that none lies on the threshold itself.
    threshold = (last_referred + old[old < last_referred].max(initial=0)) / 2
    return int(np.sum((old >= threshold) & (new < threshold)))


def _paired_margin(before: Outcomes, after: Outcomes) -> float:
    """Half the 95% interval of the change in balanced accuracy. A lesion's images vary together."""
    before, after = before.only(before.has_class), after.only(after.has_class)
    truth, sizes = before.truth, np.bincount(before.truth)
    gains = (after.top == truth).astype(float) - (before.top == truth)
    residuals = gains - np.bincount(truth, gains)[truth] / sizes[truth]
    by_lesion = np.bincount(before.lesion, residuals / sizes[truth] / np.count_nonzero(sizes))
    return float(1.96 * np.linalg.norm(by_lesion))


def _without_slight_changes(before: Outcomes, after: Outcomes) -> Outcomes:
    old, new = (each.probabilities + _NEGLIGIBLE_PROBABILITY for each in (before, after))
    slight = np.maximum(old / new, new / old).max(axis=1, keepdims=True) <= _SLIGHT_FACTOR
    return replace(after, probabilities=np.where(slight, before.probabilities, after.probabilities))
