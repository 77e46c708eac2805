"""From the model's triage and the patient's symptoms to a place in the queue."""

from collections.abc import Iterable

from edge_runtime.answers.patient import WARNING_SIGNS
from edge_runtime.answers.triage import URGENCY, Triage

LEVELS: tuple[Triage, ...] = ("urgent", "review", "unassessable", "routine")


def level_for(triage: Triage, symptoms: Iterable[str]) -> Triage:
    """Each warning sign raises the level by a step. Nothing lowers it."""
    signs = len(set(symptoms).intersection(WARNING_SIGNS))
    if not signs:
        return triage
    return "urgent" if URGENCY[triage] + signs >= URGENCY["urgent"] else "review"


def rank_of(level: Triage) -> int:
    """Zero comes first."""
    return URGENCY["urgent"] - URGENCY[level]
