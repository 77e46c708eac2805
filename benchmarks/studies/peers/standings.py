"""The tables: accuracy, then each contender's time beside it, and who leads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.analysis.uncertainty import chance_of_worsening, with_interval
from benchmarks.report.findings import METRIC_TITLES, ms, share
from benchmarks.results import METRICS, Accuracy
from benchmarks.studies.peers.measuring import Lap
from edge_runtime.support.tables import aligned

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Entry:
    title: str
    is_own: bool
    explains: bool
    accuracy: Accuracy
    agreement: float
    """The share of images with the reference's top class."""


def accuracy_table(entries: Sequence[Entry], reference: str) -> Iterator[str]:
    yield f"On {entries[0].accuracy.images:,} held-out images; agreement is with {reference}"
    rows = [
        [
            entry.title,
            *(share(getattr(entry.accuracy, metric)) for metric in METRICS),
            f"{entry.agreement:.1%}",
        ]
        for entry in entries
    ]
    yield from aligned([["", *METRIC_TITLES.values(), "agreement"], *rows], 1)


def time_table(entries: Sequence[Entry], laps: Mapping[str, Sequence[Lap]]) -> Iterator[str]:
    def time_of(entry: Entry) -> float:
        return median(lap.photo for lap in laps[entry.title])

    ranked = sorted(entries, key=time_of)
    rows = [
        [
            entry.title,
            "yes" if entry.explains else "no",
            *(ms(median(times)) for times in zip(*laps[entry.title], strict=True)),
            share(entry.accuracy.accuracy),
            share(entry.accuracy.balanced_accuracy),
        ]
        for entry in ranked
    ]
    header = ["ms", "Grad-CAM", "network", "from file", "from 12 MP", "accuracy", "balanced"]
    yield from aligned([header, *rows], 2)
    peers = [entry for entry in ranked if not entry.is_own]
    for own in (entry for entry in entries if entry.is_own):
        yield f"{own.title}, from file to explained answer, is"
        groups = {
            "the fastest peer": peers,
            "the fastest that is not clearly less accurate": [
                peer for peer in peers if not is_less_accurate(peer, own)
            ],
            "the fastest that explains": [peer for peer in peers if peer.explains],
        }
        for what, (rival, *_) in ((what, group) for what, group in groups.items() if group):
            loss = ", which is clearly more accurate" if is_less_accurate(own, rival) else ""
            lead = _lead(laps[own.title], laps[rival.title])
            yield f"  {lead} as fast as {what}: {rival.title}{loss}"


def is_less_accurate(entry: Entry, other: Entry) -> bool:
    return chance_of_worsening(other.accuracy.wrong, entry.accuracy.wrong) < _SIGNIFICANCE


def _lead(own: Sequence[Lap], rival: Sequence[Lap]) -> str:
    ratios = [theirs.photo / ours.photo for ours, theirs in zip(own, rival, strict=True)]
    lead = with_interval(median(ratios), ratios)
    return f"{lead.value:.2f}x" + (f" ({lead.low:.2f} to {lead.high:.2f})" if lead.low else "")
