"""From the probability of malignancy to a priority."""

from dataclasses import dataclass
from typing import Any, Literal

Triage = Literal["urgent", "review", "routine", "unassessable"]
PhotoType = Literal["dermoscopy", "close_up"]
URGENCY: dict[Triage, int] = {"routine": 0, "review": 1, "unassessable": 1, "urgent": 2}


def most_urgent(*levels: Triage) -> Triage:
    """Of equals, the first."""
    return max(levels, key=URGENCY.__getitem__)


@dataclass(frozen=True)
class Thresholds:
    urgent_from: float = 0.5
    routine_below: float | None = None
    """None if validation held too few malignant lesions to fit it. Then nothing is `routine`."""

    def __post_init__(self) -> None:
        if not 0 <= (self.routine_below or 0) <= self.urgent_from <= 1:
            raise ValueError("the thresholds must rise from routine_below to urgent_from, up to 1")

    def triage(self, malignant_probability: float | None) -> Triage:
        if malignant_probability is None:
            return "review"
        if malignant_probability >= self.urgent_from:
            return "urgent"
        if self.routine_below is not None and malignant_probability < self.routine_below:
            return "routine"
        return "review"


@dataclass(frozen=True)
class Rules:
    """How one kind of photo is answered."""

    thresholds: Thresholds
    candidate_floors: dict[str, float]
    """The probability from which each label is in the conformal set."""

    @classmethod
    def from_json(cls, fields: dict[str, Any] | None) -> "Rules | None":
        if fields is None:
            return None
        return cls(Thresholds(**fields["thresholds"]), fields["candidate_floors"])
