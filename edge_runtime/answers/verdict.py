"""From a graph's numbers to what is said about a photo or a lesion, by the model file's rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.answers.patient import Patient, shifted
from edge_runtime.answers.prediction import FrozenDict, Prediction, total_timing
from edge_runtime.answers.refusal import TOO_SMALL, failed
from edge_runtime.answers.triage import URGENCY, PhotoType, most_urgent
from edge_runtime.model_file import ModelInfo


def flags_for(info: ModelInfo, measures: Sequence[float], short_side: int) -> tuple[str, ...]:
    flags = failed(info.checks, measures[: len(info.checks)])
    # Most of a dark photo is trimmed as surround, and more pixels would not help it.
    is_dark = info.framing == "trim" and "too_dark" in flags
    return (TOO_SMALL,) if short_side < info.min_side and not is_dark else flags


def photo_type_for(info: ModelInfo, measures: Sequence[float]) -> PhotoType:
    return "close_up" if info.close_ups and measures[-1] > 0 else info.photo_types[0]


def scores_for(info: ModelInfo, probabilities: NDArray[np.floating]) -> list[float]:
    """The graph's probabilities, after any prior that `calibrate` fitted."""
    if info.prior:
        probabilities = info.prior.applied(probabilities, np.isin(info.labels, info.malignant))
    return probabilities.tolist()


def verdict(
    info: ModelInfo, scores: Mapping[str, float], flags: tuple[str, ...], photo_type: PhotoType
) -> dict[str, Any]:
    """The fields of a `Prediction` that follow from its scores, flags and type."""
    scores, rules = FrozenDict(scores), info.rules_for(photo_type)
    if flags:
        unknown = ("top", "probabilities", "malignant_probability", "candidates", "photo_type")
        return dict.fromkeys(unknown) | {"scores": scores, "triage": "unassessable", "flags": flags}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    risk = min(1.0, sum(scores[label] for label in info.malignant)) if info.malignant else None
    floors = rules.candidate_floors
    others = (label for label in ranked[1:] if scores[label] >= floors.get(label, 0))
    return {
        "scores": scores,
        "top": ranked[0],
        "probabilities": scores,
        "malignant_probability": risk,
        "candidates": (ranked[0], *others),
        "photo_type": photo_type,
        "triage": rules.thresholds.triage(risk),
        "flags": (),
    }


def combine(
    info: ModelInfo, answers: Sequence[Prediction], *, incomplete: bool = False
) -> Prediction:
    """One answer for several photos of a lesion: the mean differential, and the worst triage.

    The name, type and maps are those of the most suspicious photo. `incomplete` says that some
    photo got no answer at all.
    """
    if not answers:
        raise ValueError("a lesion needs at least one photo")
    if any(answer.context for answer in answers):
        raise ValueError("combine the photos first, and then add the patient")
    usable = [answer for answer in answers if answer.probabilities is not None]
    flags = tuple(dict.fromkeys(flag for answer in answers for flag in answer.flags))
    timing = total_timing(answers)
    if not usable:
        return replace(answers[0], flags=flags, timing_ms=timing)
    worst = max(usable, key=lambda a: (URGENCY[a.triage], a.malignant_probability or 0))
    has_dermoscopy = any(answer.photo_type == "dermoscopy" for answer in usable)
    weights = [
        info.close_up_weight if has_dermoscopy and answer.photo_type == "close_up" else 1
        for answer in usable
    ]
    # A cascade's second model may know fewer labels.
    rows = [[answer.scores.get(label, 0) for label in info.labels] for answer in usable]
    pooled = np.average(rows, 0, weights)
    mean = dict(zip(info.labels, pooled.tolist(), strict=True))
    # A photo that was refused or unread may show what the others do not.
    triage = "review" if (flags or incomplete) and worst.triage == "routine" else worst.triage
    fields = verdict(info, mean, (), worst.photo_type or info.photo_types[0])
    fields |= {"triage": triage, "flags": flags}
    return replace(worst, **fields, timing_ms=timing)


def in_context(info: ModelInfo, answer: Prediction, patient: Patient) -> Prediction:
    """Shifted by the model file's terms. Most melanomas give no symptoms, and the young get them
    too, so this neither lowers the triage nor takes a cancer off the shortlist."""
    alone = answer.photos_alone or answer
    if not (alone.photo_type and alone.candidates):
        return alone
    terms = info.context.get(alone.photo_type, {})
    if not (facts := {name: share for name, share in patient.facts().items() if name in terms}):
        return alone
    fields = verdict(info, shifted(alone.scores, facts, terms), (), alone.photo_type)
    cancers = (label for label in alone.candidates if label in info.malignant)
    listed = dict.fromkeys((*fields["candidates"], *cancers))
    fields |= {
        "candidates": tuple(sorted(listed, key=fields["scores"].get, reverse=True)),
        "triage": most_urgent(alone.triage, fields["triage"]),
        "flags": alone.flags,
        "context": tuple(dict.fromkeys(name.split()[0] for name in facts)),
    }
    return replace(alone, **fields, photos_alone=alone)


def with_patient(info: ModelInfo, answer: Prediction, patient: Patient) -> Prediction:
    """Whatever the model has terms for, a lesion with a warning sign is never routine."""
    answer = in_context(info, answer, patient)
    if not (answer.triage == "routine" and patient.has_warning_sign):
        return answer
    context = tuple(dict.fromkeys((*answer.context, "symptoms")))
    alone = answer.photos_alone or answer
    return replace(answer, triage="review", context=context, photos_alone=alone)
