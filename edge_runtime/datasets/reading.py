"""What a user says of a table that the usual column names and diagnoses do not settle."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edge_runtime.datasets.metadata import COLUMNS
from edge_runtime.diagnoses import canonical_label, diagnosis_of
from edge_runtime.errors import EdgeDermError

ROLES = ("image", "label", "lesion", "patient", *COLUMNS)
_NO_DIAGNOSIS = ("unk", "unknown")


def bare_name(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)
    """For some of `ROLES`, the column's title. A table without that title is read as usual."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """From a label as written to the one that is meant. An empty one leaves its images out."""
    groups: Sequence[str] = ()
    """The titles of further columns to keep, for results by group."""

    @classmethod
    def from_options(
        cls, columns: Sequence[str] | None, labels: Sequence[str] | None, groups: Sequence[str] = ()
    ) -> "Reading":
        named = _pairs("--column", "ROLE=TITLE", columns or ())
        titles = {role.lower(): title for role, title in named.items()}
        for role, title in titles.items():
            if role not in ROLES or not bare_name(title):
                raise EdgeDermError(f"--column {role}={title}: give {', '.join(ROLES)} a title")
        return cls(titles, _pairs("--map-label", "WRITTEN=MEANT", labels or ()), tuple(groups))

    def label(self, written: str, side: str = "") -> str:
        """`side` says benign or malignant, and stands in for an unknown diagnosis."""
        written = unicodedata.normalize("NFC", written).strip()
        for old, new in self.labels.items():
            if old.casefold() == written.casefold():
                return canonical_label(new)
        if diagnosis_of(side) and not diagnosis_of(written):
            return canonical_label(side)
        return "" if written.lower() in _NO_DIAGNOSIS else canonical_label(written)


def _pairs(option: str, form: str, texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        left, equals, right = map(str.strip, text.rpartition("="))
        if not (left and equals):
            raise EdgeDermError(f"{option} {text}: write it as {form}")
        if pairs.setdefault(left, right) != right:
            raise EdgeDermError(f"{option}: '{left}' is given two meanings")
    return pairs
