"""From a graph's numbers to what is said about a photo or a lesion, by the model file's rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.answers.prediction import FrozenDict, Prediction, total_timing
from edge_runtime.answers.refusal import TOO_SMALL, failed
from edge_runtime.answers.triage import URGENCY, PhotoType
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
    usable = [answer for answer in answers if answer.probabilities is not None]
    flags = tuple(dict.fromkeys(flag for answer in answers for flag in answer.flags))
    timing = total_timing(answers)
    if not usable:
        return replace(answers[0], flags=flags, timing_ms=timing)
    worst = max(usable, key=lambda a: (URGENCY[a.triage], a.malignant_probability or 0))
    mean = {label: sum(a.scores[label] for a in usable) / len(usable) for label in info.labels}
    # A photo that was refused or unread may show what the others do not.
    triage = "review" if (flags or incomplete) and worst.triage == "routine" else worst.triage
    fields = verdict(info, mean, (), worst.photo_type or info.photo_types[0])
    fields |= {"triage": triage, "flags": flags}
    return replace(worst, **fields, timing_ms=timing)
