"""What the patient's age, site and symptoms add to a photo, and a close-up to a dermoscopic one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from edge_runtime.answers.patient import Terms
from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Truth, Values
from edge_runtime.datasets.pixels import truth_of
from train.evaluation.outcomes import Outcomes

_KINDS = ("age", "site", "symptoms")
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_CLOSE_UP_WEIGHTS = np.linspace(0, 1, 11)
_LEAST_LESIONS = 50
_PULL_TO_ZERO = 2.0


def fit_context(
    train: Sequence[Sample], validation: Sequence[Sample], outcomes: Outcomes
) -> dict[PhotoType, Terms]:
    """The network has learned the training photos by heart, so the terms are fitted without it.

    Validation then shows how much of each kind the network had not already seen in the photo.
    """
    context = {}
    for kind in sorted({sample.photo_type for sample in validation}):
        own = [sample for sample in train if sample.photo_type == kind]
        rows = np.flatnonzero([s.photo_type == kind for s in validation] & outcomes.has_class)
        terms = _likelihood_ratios(own, truth_of(own, outcomes.labels), len(outcomes.labels))
        scored = [validation[row] for row in rows.tolist()]
        if scored and (kept := _shown_to_help(terms, scored, outcomes.only(rows))):
            context[kind] = kept
    return context


def fit_close_up_weight(validation: Sequence[Sample], outcomes: Outcomes) -> float:
    """From lesions with both types of photo. The pair is no less accurate than dermoscopy alone."""
    rows: dict[str, dict[PhotoType, int]] = defaultdict(dict)
    for row in np.flatnonzero(outcomes.has_class).tolist():
        rows[validation[row].lesion][validation[row].photo_type] = row
    pairs = [(of["dermoscopy"], of["close_up"]) for of in rows.values() if len(of) == 2]
    if len(pairs) < _LEAST_LESIONS:
        return 1.0
    dermoscopy, close_up = (outcomes.only(np.array(each)) for each in zip(*pairs, strict=True))
    truth, losses = dermoscopy.truth, {}
    for weight in _CLOSE_UP_WEIGHTS:
        pooled = (dermoscopy.probabilities + weight * close_up.probabilities) / (1 + weight)
        if np.sum(pooled.argmax(1) == truth) >= np.sum(dermoscopy.top == truth):
            losses[float(weight)] = _losses(np.log(pooled.clip(1e-30)), truth).sum()
    return round(min(losses, key=losses.__getitem__), 2)


def _likelihood_ratios(samples: Sequence[Sample], truth: Truth, classes: int) -> dict[str, Values]:
    """Beyond each source's own mix of classes, since source and diagnosis go together."""
    samples = [sample for sample, number in zip(samples, truth, strict=True) if number >= 0]
    names = sorted({name for sample in samples for name in sample.metadata.patient.facts()})
    if not names:
        return {}
    truth, facts = truth[truth >= 0], _facts(samples, names)
    sources = np.unique([sample.camera for sample in samples], return_inverse=True)[1]
    counts = np.full((sources.max() + 1, classes), 0.1)
    np.add.at(counts, (sources, truth), 1)
    # Once with everything, and once without each kind, so that any may be missing later.
    masks = np.array([[not name.startswith(kind) for name in names] for kind in ("-", *_KINDS)])
    views, mix, wanted = facts * masks[:, None], np.log(counts)[sources], np.eye(classes)[truth]

    def loss(flat: Values) -> tuple[float, Values]:
        terms = flat.reshape(len(names), classes)
        logs = log_softmax(mix + views @ terms, axis=2)
        slope = np.mean(views.transpose(0, 2, 1) @ (np.exp(logs) - wanted), axis=0)
        value = -np.sum(wanted * logs) / len(views) + _PULL_TO_ZERO * flat @ flat / 2
        return value, slope.ravel() + _PULL_TO_ZERO * flat

    found = minimize(loss, np.zeros(len(names) * classes), jac=True, method="L-BFGS-B").x
    return dict(zip(names, found.reshape(len(names), classes), strict=True))


def _shown_to_help(
    terms: dict[str, Values], samples: Sequence[Sample], outcomes: Outcomes
) -> Terms:
    """Each kind in turn, at its best strength, if its gain is over one standard error."""
    logits, truth = np.log(outcomes.probabilities.clip(1e-30)), outcomes.truth
    kept: dict[str, list[float]] = {}
    for kind in _KINDS:
        names = [name for name in terms if name.startswith(kind)]
        facts = _facts(samples, names)
        if len(set(outcomes.lesion[facts.any(axis=1)])) < _LEAST_LESIONS:
            continue
        shift = facts @ np.array([terms[name] for name in names])
        losses = {s: _losses(logits + s * shift, truth) for s in _STRENGTHS}
        strength = min(losses, key=lambda s: losses[s].sum())
        gains = np.bincount(outcomes.lesion, _losses(logits, truth) - losses[strength])
        if gains.sum() > np.linalg.norm(gains - gains.mean()):
            logits = logits + strength * shift
            kept |= {name: (strength * terms[name]).round(3).tolist() for name in names}
    return kept


def _facts(samples: Sequence[Sample], names: Sequence[str]) -> NDArray[np.float64]:
    known = (sample.metadata.patient.facts() for sample in samples)
    rows = [[facts.get(name, 0) for name in names] for facts in known]
    return np.array(rows, np.float64).reshape(len(samples), len(names))


def _losses(logits: NDArray[np.floating], truth: Truth) -> Values:
    """Classes weigh as in training's calibration: by the square root of their size."""
    surprise = -log_softmax(logits, axis=1)[np.arange(len(truth)), truth]
    return surprise / np.sqrt(np.bincount(truth))[truth]
