"""A case, as the rest of the kiosk sees it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from edge_runtime.answers.triage import PhotoType, Triage, most_urgent
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.outcome import UNSURE, Answer, Outcome, outcome_of, standing
from edge_runtime.kiosk.priority import level_for

Status = Literal["waiting", "answered", "told"]
Grid = list[list[float]]

MODEL_FAILED = "model_failed"


@dataclass(frozen=True)
class Assessment:
    """The model's answer for a whole case. Stored as JSON, so a new field needs a default."""

    triage: Triage
    flags: list[str]
    model: str = ""
    model_version: str = ""
    top: str | None = None
    probabilities: dict[str, float] | None = None
    malignant_probability: float | None = None
    candidates: list[str] | None = None
    context: list[str] = field(default_factory=list)
    """Which of the patient's age, site and symptoms went into it."""
    photos_alone: dict[str, Any] | None = None
    """The `triage`, `top`, `probabilities` and `malignant_probability` without those."""

    def level_with(self, symptoms: Iterable[str]) -> Triage:
        """The rule for warning signs starts from the photos, so that no symptom counts twice."""
        by_photos = self.photos_alone["triage"] if self.photos_alone else self.triage
        return most_urgent(level_for(by_photos, symptoms), self.triage)

    @property
    def differential(self) -> list[tuple[str, float]]:
        return sorted((self.probabilities or {}).items(), key=lambda item: -item[1])


@dataclass(frozen=True)
class Photo:
    width: int
    height: int
    flags: list[str] = field(default_factory=list)
    gradcam: dict[str, Grid] = field(default_factory=dict)
    photo_type: PhotoType | None = "dermoscopy"
    """As the model judged it. Older stores hold none, and their kiosks asked for dermoscopy."""


@dataclass(frozen=True)
class NewPhoto:
    photo: Photo
    jpeg: bytes
    thumbnail: bytes


@dataclass(frozen=True)
class Telling:
    at: float
    name: str
    answers: int
    """How many of the case's answers there were."""


@dataclass(frozen=True)
class Case:
    number: str
    uuid: str
    lesion: str
    """The number of the first case in a chain of follow-ups."""
    received: float
    details: Details
    assessment: Assessment
    level: Triage
    status: Status
    version: int
    answers: tuple[Answer, ...]
    """The oldest first. None is ever changed or removed."""
    tellings: tuple[Telling, ...]

    @property
    def outcome(self) -> Outcome | None:
        return outcome_of(self.answers)

    @property
    def is_up_to_date(self) -> bool:
        """Whether the patient was last told of every answer."""
        return bool(self.tellings) and self.tellings[-1].answers == len(self.answers)

    @property
    def told(self) -> Telling | None:
        return self.tellings[-1] if self.is_up_to_date else None

    @property
    def outdated_outcome(self) -> Outcome | None:
        """What the patient was last told, if there have been answers since."""
        if not self.tellings or self.is_up_to_date:
            return None
        return outcome_of(self.answers[: self.tellings[-1].answers])

    @property
    def is_retracted(self) -> bool:
        """Whether the patient still believes a result that nobody stands by."""
        return self.outcome is None and self.outdated_outcome is not None

    @property
    def standing(self) -> list[Answer]:
        return standing(self.answers)

    @property
    def confirmed(self) -> Answer | None:
        """The answer with a diagnosis that histology gave, or else that no clinician disputes."""
        definite = [answer for answer in self.standing if answer.diagnosis != UNSURE]
        best = [answer for answer in definite if answer.histology] or definite
        return best[0] if len({answer.diagnosis for answer in best}) == 1 else None
