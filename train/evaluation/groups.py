"""Images grouped by source, sex, age band and body site."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from edge_runtime.datasets import Metadata, Sample
from train.evaluation.outcomes import Rows

UNKNOWN = "unknown"
MAX_GROUPS = 20
_AGE_BANDS = ("under 30", "30 to 44", "45 to 59", "60 to 74", "75 and over")
_AGE_EDGES = (30, 45, 60, 75)


def _age_band(metadata: Metadata) -> str | None:
    return None if metadata.age is None else _AGE_BANDS[bisect_right(_AGE_EDGES, metadata.age)]


FACETS: dict[str, Callable[[Metadata], str | None]] = {
    "source": lambda metadata: metadata.source,
    "sex": lambda metadata: metadata.sex,
    "age": _age_band,
    "site": lambda metadata: metadata.site,
}


def group_rows(samples: Sequence[Sample], facet: str) -> dict[str, Rows]:
    """Each group's rows: ages in order, others largest first, unknown last. Empty without data."""
    rows = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[FACETS[facet](sample.metadata)].append(row)
    unknown = rows.pop(None, [])
    names = sorted(filter(None, rows), key=lambda name: (-len(rows[name]), name))
    if facet == "age":
        names.sort(key=_AGE_BANDS.index)
    groups = {name: rows[name] for name in names}
    # Free text can give every image a group of its own.
    if len(rest := names[MAX_GROUPS - 1 :]) > 1:
        groups[f"{len(rest):,} smaller groups"] = [row for name in rest for row in groups.pop(name)]
    if groups and unknown:
        groups[UNKNOWN] = unknown
    return {name: np.array(members) for name, members in groups.items()}
