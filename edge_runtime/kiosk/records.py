"""A case, as the rest of the kiosk sees it."""

from dataclasses import dataclass, field
from typing import Literal

from edge_runtime.answers.triage import PhotoType, Triage
from edge_runtime.diagnoses import MALIGNANT
from edge_runtime.kiosk.forms import Details

Status = Literal["waiting", "answered", "told"]
Grid = list[list[float]]

UNSURE = "unsure"
OTHER_DIAGNOSES = ("other_malignant", "other_benign", UNSURE)
MALIGNANT_DIAGNOSES = (*MALIGNANT, "other_malignant")
# Only a remote report has these. One that names no action may hold anything, so it goes first.
READ_REPORT, WITHDRAWN = "read_report", "withdrawn"
ACTION_RANKS = {
    "refer_urgently": 0,
    READ_REPORT: 0,
    "refer": 1,
    "visit": 1,
    "retake": 1,
    "monitor": 2,
    "discharge": 2,
}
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
class Answer:
    at: float
    author: str
    diagnosis: str
    action: str
    note: str = ""
    histology: bool = False
    blind: bool = False
    report: str | None = None
    """The id of the remote DiagnosticReport that it came from."""

    @property
    def source(self) -> tuple[str, str]:
        """A later answer replaces an earlier one from the same source, and no other."""
        return ("report", self.report) if self.report else ("user", self.author)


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
    told_at: float | None
    told_by: str | None

    @property
    def standing(self) -> list[Answer]:
        return standing(self.answers)

    @property
    def confirmed(self) -> Answer | None:
        """The answer with a diagnosis that histology gave, or else that no clinician disputes."""
        definite = [answer for answer in self.standing if answer.diagnosis != UNSURE]
        best = [answer for answer in definite if answer.histology] or definite
        return best[0] if len({answer.diagnosis for answer in best}) == 1 else None


def standing(answers: tuple[Answer, ...]) -> list[Answer]:
    """Each author's last word, the most pressing first: a milder one never hides another's."""
    latest = {answer.source: answer for answer in answers}
    current = [answer for answer in latest.values() if answer.action != WITHDRAWN]
    return sorted(current, key=lambda answer: list(ACTION_RANKS).index(answer.action))
