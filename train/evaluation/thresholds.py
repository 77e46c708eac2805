"""A model file's temperature, triage thresholds and conformal floors, from validation answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_runtime.answers.triage import PhotoType, Rules, Thresholds
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Values, softmax
from train.evaluation.figures import SENSITIVITY
from train.evaluation.outcomes import Outcomes, Rows
from train.fit.calibration import fit_calibration

COVERAGE = 0.9
MOST_BENIGN_URGENT, LEAST_MELANOMAS_URGENT = 0.12, 0.7
"""Where the two conflict, the melanomas win."""
# Training has calibrated the float model already, and fewer images than this would only add noise.
_IMAGES_FOR_TEMPERATURE = 200


def at_temperature(outcomes: Outcomes, temperature: float) -> Outcomes:
    logits = np.log(outcomes.probabilities.clip(1e-30))
    return replace(outcomes, probabilities=softmax(logits / temperature))


def fit_temperature(outcomes: Outcomes) -> float:
    """Fitted with the classes as common as they are in the data. It changes no top class."""
    outcomes = outcomes.only(outcomes.has_class)
    if len(truth := outcomes.truth) < _IMAGES_FOR_TEMPERATURE:
        return 1.0
    logits = np.log(outcomes.probabilities.clip(1e-30))
    fitted = fit_calibration(logits, truth, np.bincount(truth) / len(truth), fits="scale")
    return round(float(np.clip(1 / fitted.scale, 0.5, 2)), 3)


def fit_rules(
    samples: Sequence[Sample], outcomes: Outcomes, rows: Rows, photo_type: PhotoType
) -> Rules:
    """For the `rows` of one type of photo, with `routine` set by whichever source is hardest."""
    if not len(rows):
        return Rules(Thresholds(), {})
    outcomes = outcomes.only(rows)
    data_sets = np.array([samples[row].origin for row in rows])
    sources = np.array([samples[row].camera for row in rows])
    groups = [names == name for names in (data_sets, sources) for name in np.unique(names)]
    thresholds = fit_thresholds(outcomes, groups)
    # A close-up hides what tells a melanoma, so one is routine only on enough evidence.
    if photo_type == "close_up" and sensitivity_floor(outcomes, outcomes.is_melanoma) is None:
        thresholds = replace(thresholds, routine_below=None)
    return Rules(thresholds, fit_candidate_floors(outcomes))


def fit_thresholds(outcomes: Outcomes, sources: Sequence[NDArray[np.bool_]] = ()) -> Thresholds:
    risk, malignant, unfitted = outcomes.risk, outcomes.is_malignant, Thresholds()
    if (routine_below := sensitivity_floor(outcomes, malignant)) is None:
        return unfitted
    for rows in (source & kind for source in sources for kind in (malignant, outcomes.is_melanoma)):
        if (floor := sensitivity_floor(outcomes, rows)) is not None:
            routine_below = min(routine_below, floor)
    # What is more likely malignant than not is urgent, however many benign lesions that takes in.
    urgent_from = unfitted.urgent_from
    if ceiling := floor_keeping(1 - MOST_BENIGN_URGENT, -risk, outcomes, ~malignant):
        urgent_from = min(urgent_from, -ceiling)
    # Melanomas are the cancers that look most benign, and the worst to miss.
    if (melanoma := outcomes.is_melanoma).any():
        floor = sensitivity_floor(outcomes, melanoma)
        routine_below = min(routine_below, risk[melanoma].min() if floor is None else floor)
        urgent_from = min(urgent_from, np.quantile(risk[melanoma], 1 - LEAST_MELANOMAS_URGENT))
    # A model that separates validation well has shown nothing about the gap between the classes.
    return Thresholds(float(urgent_from), float(min(routine_below, urgent_from)))


def fit_candidate_floors(outcomes: Outcomes) -> dict[str, float]:
    """Split conformal prediction, for the malignant and the benign labels apart."""
    outcomes = outcomes.only(outcomes.has_class)
    chances = outcomes.belief_in_truth
    floors = {
        side: floor_keeping(COVERAGE, chances, outcomes, outcomes.is_malignant == side) or 0.0
        for side in (False, True)
    }
    sides = outcomes.malignant_class.tolist()
    return {label: floors[side] for label, side in zip(outcomes.labels, sides, strict=True)}


def floor_keeping(
    share: float, values: Values, outcomes: Outcomes, rows: NDArray[np.bool_]
) -> float | None:
    """A floor that `share` of new values reach, or None if `rows` are too few to say.

    It aims one standard error higher, counted in lesions, since a lesion's images vary together.
    """
    lesions = max(1, len(np.unique(outcomes.lesion[rows])))
    lost = 1 - share - np.sqrt(share * (1 - share) / lesions)
    if lost * (rows.sum() + 1) < 1:
        return None
    # A new value falls below the k-th lowest of n with a chance of k / (n + 1).
    return float(np.quantile(values[rows], lost, method="weibull"))


def sensitivity_floor(outcomes: Outcomes, cancers: NDArray[np.bool_]) -> float | None:
    return floor_keeping(SENSITIVITY, outcomes.risk, outcomes, cancers)
