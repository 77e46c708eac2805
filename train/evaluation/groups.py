"""Images grouped by what their tables say of them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from edge_runtime.datasets import Metadata, Sample
from train.evaluation.outcomes import Rows

UNKNOWN = "unknown"
MAX_GROUPS = 20
_OWN = "column "
_AGE_BANDS = ("under 30", "30 to 44", "45 to 59", "60 to 74", "75 and over")
_AGE_EDGES = (30, 45, 60, 75)


def _age_band(age: float | None) -> str | None:
    return None if age is None else _AGE_BANDS[bisect_right(_AGE_EDGES, age)]


def _skin(metadata: Metadata) -> str | None:
    if metadata.skin_type is not None:
        return f"Fitzpatrick type {metadata.skin_type}"
    return None if metadata.skin_tone is None else f"MILK10k tone {metadata.skin_tone}"


FACETS: dict[str, Callable[[Sample], str | None]] = {
    "data_set": lambda sample: sample.origin or None,
    "source": lambda sample: sample.metadata.source,
    "photo_type": lambda sample: sample.photo_type,
    "skin": lambda sample: _skin(sample.metadata),
    "sex": lambda sample: sample.metadata.sex,
    "age": lambda sample: _age_band(sample.metadata.age),
    "site": lambda sample: sample.metadata.site,
}


def own_facets(samples: Sequence[Sample]) -> list[str]:
    """The further columns that were asked for."""
    titles = {title for sample in samples for title, _ in sample.metadata.groups}
    return [_OWN + title for title in sorted(titles)]


def _group_of(sample: Sample, facet: str) -> str | None:
    if facet in FACETS:
        return FACETS[facet](sample)
    return dict(sample.metadata.groups).get(facet.removeprefix(_OWN))


def broken_down(
    samples: Sequence[Sample], facets: Iterable[str], measure: Callable[[Rows], Any]
) -> dict[str, Any]:
    """`measure` of all the images, of all but each source's, and of each facet's groups."""
    everything = np.arange(len(samples))
    return {
        "overall": measure(everything),
        "without_source": {
            source: measure(np.delete(everything, rows))
            for source, rows in group_rows(samples, "source").items()
            if len(rows) < len(samples)
        },
        "by": {
            facet: {name: measure(rows) for name, rows in group_rows(samples, facet).items()}
            for facet in facets
        },
    }


def group_rows(samples: Sequence[Sample], facet: str) -> dict[str, Rows]:
    """Each group's rows: scales in order, others largest first, unknown last. Empty if no data."""
    rows = defaultdict(list)
    for row, sample in enumerate(samples):
        rows[_group_of(sample, facet)].append(row)
    unknown = rows.pop(None, [])
    names = sorted(filter(None, rows), key=lambda name: (-len(rows[name]), name))
    if facet == "age":
        names.sort(key=_AGE_BANDS.index)
    elif facet == "skin":
        names.sort()
    groups = {name: rows[name] for name in names}
    # Free text can give every image a group of its own.
    if len(rest := names[MAX_GROUPS - 1 :]) > 1:
        groups[f"{len(rest):,} smaller groups"] = [row for name in rest for row in groups.pop(name)]
    if groups and unknown:
        groups[UNKNOWN] = unknown
    return {name: np.array(members) for name, members in groups.items()}
