"""What a case's answers come to. Every list, referral and export takes it from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edge_runtime.diagnoses import MALIGNANT, is_melanoma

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


@dataclass(frozen=True)
class Answer:
    """Stored as JSON, so a new field needs a default."""

    at: float
    author: str
    diagnosis: str
    action: str
    note: str = ""
    histology: bool = False
    blind: bool = False
    report: str | None = None
    """The id of the remote DiagnosticReport that it came from."""
    malignant: bool = False
    """Whether the model of the day took the diagnosis for malignant. It may be its own label."""
    documents: dict[str, str] = field(default_factory=dict)
    """The title of each file that came with the report, by its key in the store."""

    @property
    def source(self) -> tuple[str, str]:
        """A later answer replaces an earlier one from the same source, and no other."""
        return ("report", self.report) if self.report else ("user", self.author)

    @property
    def is_malignant(self) -> bool:
        return self.malignant or self.diagnosis in MALIGNANT_DIAGNOSES

    @property
    def has_histology(self) -> bool:
        return self.histology and self.diagnosis != UNSURE


@dataclass(frozen=True)
class Outcome:
    lead: Answer
    """It gives the diagnosis: by histology if any is, and then the most serious."""
    action: str
    """The most pressing of all, so that a milder answer never hides another."""
    is_disputed: bool


def standing(answers: Sequence[Answer]) -> list[Answer]:
    """Each author's last word, the leading one first."""

    def precedence(answer: Answer) -> tuple[object, ...]:
        seriousness = (answer.is_malignant and is_melanoma(answer.diagnosis), answer.is_malignant)
        return answer.has_histology, seriousness, answer.diagnosis != UNSURE, -_urgency(answer)

    latest = {answer.source: answer for answer in answers}
    current = [answer for answer in latest.values() if answer.action != WITHDRAWN]
    return sorted(current, key=precedence, reverse=True)


def outcome_of(answers: Sequence[Answer]) -> Outcome | None:
    if not (current := standing(answers)):
        return None
    is_disputed = len({(answer.diagnosis, answer.action) for answer in current}) > 1
    return Outcome(current[0], min(current, key=_urgency).action, is_disputed)


def _urgency(answer: Answer) -> int:
    return list(ACTION_RANKS).index(answer.action)
