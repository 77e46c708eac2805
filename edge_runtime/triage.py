"""From the probability of malignancy to a priority."""

from dataclasses import dataclass
from typing import Literal

Triage = Literal["urgent", "review", "routine"]


@dataclass(frozen=True)
class Thresholds:
    urgent_from: float = 0.5
    routine_below: float | None = None
    """None until it has been fitted on validation data, and then nothing is `routine`."""

    def triage(self, malignant_probability: float | None) -> Triage:
        if malignant_probability is None:
            return "review"
        if malignant_probability >= self.urgent_from:
            return "urgent"
        if self.routine_below is not None and malignant_probability < self.routine_below:
            return "routine"
        return "review"
