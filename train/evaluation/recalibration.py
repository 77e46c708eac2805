"""A model file's prior, thresholds and shortlist, refitted to one clinic's labelled photos."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_runtime.answers.prior import Prior
from edge_runtime.answers.triage import Rules, Thresholds
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Probabilities, Truth
from edge_runtime.model_file import ModelInfo
from train.evaluation import thresholds
from train.evaluation.decisions import Decision, probabilities_of
from train.evaluation.figures import SENSITIVITY
from train.evaluation.outcomes import Outcomes
from train.fit.calibration import fit_calibration


class Refitted(NamedTuple):
    info: ModelInfo
    reasons: list[str]
    """Why a threshold was not fitted afresh."""


def refit(info: ModelInfo, samples: Sequence[Sample], decisions: Sequence[Decision]) -> Refitted:
    """`decisions` are the file's own, for photos that it did not refuse."""
    outcomes = Outcomes.of(samples, probabilities_of(decisions), info.labels, info.malignant)
    prior = fit_prior(outcomes)
    shifted = prior.applied(outcomes.probabilities, outcomes.malignant_class)
    outcomes = replace(outcomes, probabilities=shifted.astype(np.float32))
    rules, reasons = [], []
    for kind in info.photo_types:
        before = _carried_over(info.rules_for(kind), prior)
        # By the type that the model sees, since that is what chooses the thresholds in use.
        rows = np.flatnonzero([decision.photo_type == kind for decision in decisions])
        if not len(rows):
            rules.append(before)
            continue
        own, fitted = outcomes.only(rows), thresholds.fit_rules(samples, outcomes, rows, kind)
        if reason := _too_few_cancers(own):
            reasons.append(f"{kind}: {reason}")
            fitted = replace(fitted, thresholds=_no_looser(before.thresholds, own))
        floors = _floors(before.candidate_floors, fitted.candidate_floors, own)
        rules.append(Rules(fitted.thresholds, floors))
    first, *others = rules
    info = replace(
        info,
        prior=info.prior.then(prior) if info.prior else prior,
        thresholds=first.thresholds,
        candidate_floors=first.candidate_floors,
        close_ups=others[0] if others else None,
    )
    return Refitted(info, reasons)


def fit_prior(outcomes: Outcomes) -> Prior:
    weights = np.ones(len(outcomes.labels))
    for side in (False, True):
        columns = np.flatnonzero(outcomes.malignant_class == side)
        rows = np.isin(outcomes.truth, columns)
        truth = np.searchsorted(columns, outcomes.truth[rows])
        weights[columns] = _factors(outcomes.probabilities[rows][:, columns], truth)
    sides = np.column_stack([1 - outcomes.risk, outcomes.risk]).astype(np.float32)
    benign, malignant = _factors(sides, outcomes.is_malignant.astype(np.int64))
    return Prior(round(malignant / benign, 4), weights.round(4).tolist())


def _factors(probabilities: Probabilities, truth: Truth) -> list[float]:
    if not len(truth):
        return [1.0] * probabilities.shape[1]
    logits = np.log(probabilities.clip(1e-30))
    offsets = fit_calibration(logits, truth, np.bincount(truth), fits="offsets").offsets
    return np.exp(offsets).tolist()


def _carried_over(rules: Rules, prior: Prior) -> Rules:
    """The same triage for every photo, on the new scale."""
    urgent_from, routine_below = rules.thresholds.urgent_from, rules.thresholds.routine_below
    moved = Thresholds(prior.of_risk(urgent_from), routine_below and prior.of_risk(routine_below))
    return replace(rules, thresholds=moved)


def _too_few_cancers(outcomes: Outcomes) -> str | None:
    kinds = {"malignant lesions": outcomes.is_malignant, "melanomas": outcomes.is_melanoma}
    for name, rows in kinds.items():
        if thresholds.sensitivity_floor(outcomes, rows) is None:
            return (
                f"{len(set(outcomes.lesion[rows]))} {name} cannot show that looser thresholds keep "
                f"{SENSITIVITY:.0%} of them (that takes about 50), so no photo gets a lower triage"
            )
    return None


def _no_looser(before: Thresholds, outcomes: Outcomes) -> Thresholds:
    """A few cancers can still show that a threshold is too loose."""
    if (routine_below := before.routine_below) is not None:
        for rows in filter(np.any, (outcomes.is_malignant, outcomes.is_melanoma)):
            lowest = np.quantile(outcomes.risk[rows], 1 - SENSITIVITY, method="lower")
            routine_below = min(routine_below, 0.99 * float(lowest))  # Just under that cancer.
    return replace(before, routine_below=routine_below)


def _floors(
    before: dict[str, float], fitted: dict[str, float], outcomes: Outcomes
) -> dict[str, float]:
    """A side with too few lesions to fit its floor keeps its own, or what takes them all in."""
    floors = {}
    for label, side in zip(outcomes.labels, outcomes.malignant_class, strict=True):
        beliefs = outcomes.belief_in_truth[outcomes.has_class & (outcomes.is_malignant == side)]
        floors[label] = fitted[label] or float(beliefs.min(initial=before.get(label, 0)))
    return floors
