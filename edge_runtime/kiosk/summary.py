"""How long cases waited, and how often clinicians disagreed with the model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil
from statistics import median

from edge_runtime.kiosk.outcome import MALIGNANT_DIAGNOSES, UNSURE
from edge_runtime.kiosk.priority import LEVELS
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.settings import Settings
from edge_runtime.kiosk.store.queue import is_overdue


@dataclass
class Waits:
    """Of one level. A wait ends at the first answer."""

    seconds: list[float] = field(default_factory=list)
    late: int = 0
    waiting: int = 0
    overdue: int = 0

    @property
    def median(self) -> float | None:
        return median(self.seconds) if self.seconds else None

    @property
    def ninetieth(self) -> float | None:
        return sorted(self.seconds)[ceil(0.9 * len(self.seconds)) - 1] if self.seconds else None


@dataclass
class Agreement:
    compared: int = 0
    disagreed: int = 0


@dataclass
class Summary:
    waits: dict[str, Waits] = field(default_factory=lambda: {level: Waits() for level in LEVELS})
    until_told: Waits = field(default_factory=Waits)
    agreement: dict[str, Agreement] = field(
        default_factory=lambda: {kind: Agreement() for kind in ("all", "blind", "sighted")}
    )
    differences: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the model's diagnosis and the clinician's."""
    missed: list[str] = field(default_factory=list)
    """The cases that the model called routine, and a clinician malignant or urgent."""

    def worst_differences_first(self) -> list[tuple[tuple[str, str], int]]:
        def is_missed(pair: tuple[str, str]) -> bool:
            return pair[0] not in MALIGNANT_DIAGNOSES and pair[1] in MALIGNANT_DIAGNOSES

        return sorted(self.differences.most_common(), key=lambda row: not is_missed(row[0]))


def summarise(cases: Iterable[Case], now: float, settings: Settings) -> Summary:
    summary = Summary()
    for case in cases:
        waits = summary.waits[case.level]
        if case.status == "waiting":
            waits.waiting += 1
            waits.overdue += is_overdue(case, now, settings)
            continue
        waits.seconds.append(waited := max(0.0, case.answers[0].at - case.received))
        waits.late += waited > settings.deadline_seconds(case.level)
        if told := case.told:
            summary.until_told.seconds.append(max(0.0, told.at - case.answers[-1].at))
        _compare(case, summary)
    return summary


def _compare(case: Case, summary: Summary) -> None:
    is_serious = any(
        answer.is_malignant or answer.action == "refer_urgently" for answer in case.standing
    )
    if case.assessment.triage == "routine" and is_serious:
        summary.missed.append(case.number)
    # A clinician's first answer, since a later one may have been swayed by the model.
    firsts = {answer.source: answer for answer in reversed(case.answers)}
    for answer in (firsts[current.source] for current in case.standing):
        if (top := case.assessment.top) is None or answer.diagnosis == UNSURE:
            continue
        for kind in ("all", "blind" if answer.blind else "sighted"):
            summary.agreement[kind].compared += 1
            summary.agreement[kind].disagreed += answer.diagnosis != top
        if answer.diagnosis != top:
            summary.differences[top, answer.diagnosis] += 1
