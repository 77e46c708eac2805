"""What is known of the patient, and the terms by which it shifts a photo's probabilities."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from edge_runtime.errors import EdgeDermError

OLDEST = 120
AGES = (20, 40, 60, 80)
"""Each has a term, and an age between two of them has a share of both."""
SYMPTOMS = ("bleeding", "growth", "change", "itching", "pain", "raised")
WARNING_SIGNS = SYMPTOMS[:3]
# Data sets agree on nothing finer than these regions.
_REGIONS = {
    "head": "head scalp face ear neck nose lip",
    "trunk": "trunk torso chest abdomen back",
    "arm": "arm forearm hand upper",
    "leg": "leg thigh foot lower",
}
_REGION_OF = {word: region for region, words in _REGIONS.items() for word in words.split()}
_OTHER_SITES = ("genital", "other")

Terms = Mapping[str, Sequence[float]]
"""For each fact about a patient, what it adds to each label's logit."""


def region_of(site: str) -> str | None:
    """The last word that names one decides, so the lower back is no leg."""
    words = re.findall("[a-z]+", site.lower())
    return next((_REGION_OF[word] for word in reversed(words) if word in _REGION_OF), None)


@dataclass(frozen=True)
class Patient:
    """Anything may be left out. `symptoms` holds the answer to each one that was asked about."""

    age: float | None = None
    site: str | None = None
    symptoms: Mapping[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.age is not None and not 0 <= self.age <= OLDEST:
            raise EdgeDermError(f"age {self.age:g}: give years, from 0 to {OLDEST}")
        if self.site and not (region_of(self.site) or self.site.lower() in _OTHER_SITES):
            sites = [word for word in _REGION_OF if word not in ("upper", "lower")]
            raise EdgeDermError(f"site {self.site}: give {', '.join([*sites, *_OTHER_SITES])}")
        if unknown := sorted(self.symptoms.keys() - {*SYMPTOMS}):
            raise EdgeDermError(f"symptom {unknown[0]}: give {', '.join(SYMPTOMS)}, or none alone")

    @classmethod
    def from_options(cls, age: float | None, site: str | None, symptoms: str | None) -> Patient:
        """`symptoms` lists those that are present, between commas, so the rest are absent."""
        named = set((symptoms or "").lower().replace(",", " ").split())
        present = () if named == {"none"} else named
        return cls(age, site, answers_to(SYMPTOMS, present) if named else {})

    @property
    def has_warning_sign(self) -> bool:
        return any(map(self.symptoms.get, WARNING_SIGNS))

    def facts(self) -> dict[str, float]:
        """The share of each term that applies. A name's first word is the kind of fact."""
        facts = {}
        if self.age is not None:
            age, step = min(max(self.age, AGES[0]), AGES[-1]), AGES[1] - AGES[0]
            shares = {f"age {near}": 1 - abs(age - near) / step for near in AGES}
            facts = {name: share for name, share in shares.items() if share > 0}
        if region := region_of(self.site or ""):
            facts[f"site {region}"] = 1.0
        for name, is_present in self.symptoms.items():
            facts[f"symptoms {name} {'yes' if is_present else 'no'}"] = 1.0
        return facts


def answers_to(asked: Iterable[str], present: Iterable[str]) -> dict[str, bool]:
    return dict.fromkeys(asked, False) | dict.fromkeys(present, True)


def shifted(
    scores: Mapping[str, float], facts: Mapping[str, float], terms: Terms
) -> dict[str, float]:
    weighted = {
        label: score * math.exp(sum(share * terms[name][at] for name, share in facts.items()))
        for at, (label, score) in enumerate(scores.items())
    }
    total = sum(weighted.values())
    return {label: value / total for label, value in weighted.items()}
