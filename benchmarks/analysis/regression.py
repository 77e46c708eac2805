"""Compare runs with earlier ones, and tell a regression from noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

from benchmarks.analysis.uncertainty import chance_of_worsening, growth
from benchmarks.results import Accuracy, Row, Run, Speed, Workload
from edge_runtime.errors import DataError

Verdict = Literal["regression", "inconclusive", "within noise", "no worse", "not compared"]

# Strict, since each configuration is tested on several figures.
_CONFIDENCE = 0.99
_SPEED_FIGURES = {
    "total_p50_ms": "whole, p50 (ms)",
    "total_p90_ms": "whole, p90 (ms)",
    "infer_p50_ms": "inference, p50 (ms)",
    "cold_start_ms": "cold start (ms)",
    "photos_per_second": "photos a second",
    "peak_memory_mb": "peak memory (MB)",
}


@dataclass(frozen=True)
class Change:
    device: str
    configuration: str
    figure: str
    before: str
    after: str
    verdict: Verdict


@dataclass(frozen=True)
class Baseline:
    path: Path
    runs: Sequence[Run]
    tolerance: float
    """The share by which a time or the memory may grow."""

    def rows_for(
        self, device: str, workload: Workload, rows: Sequence[Row]
    ) -> dict[tuple[str, str, int], Row]:
        """What the latest run of the same work on this device timed, if any of `rows` is there."""
        on_device = [run for run in self.runs if run.device == device]
        if not on_device:
            known = ", ".join(sorted({f"'{run.device}'" for run in self.runs}))
            raise DataError(
                f"{self.path}: no run on '{device}', only on {known}; "
                "give --device that name if it is the same kind of device"
            )
        work = (workload.photos_digest, workload.explanation)
        alike = [r for r in on_device if (r.workload.photos_digest, r.workload.explanation) == work]
        if not alike:
            earlier = on_device[-1].workload
            raise DataError(
                f"{self.path}: it timed other work ({earlier.photos}, --explain "
                f"{earlier.explanation}); give the same --photos, --data and --explain"
            )
        timed = {row.key: row for row in max(alike, key=lambda run: run.started).rows if row.speed}
        if not any(row.key in timed for row in rows):
            raise DataError(f"{self.path}: it timed none of this run's configurations")
        return timed

    def compare(self, run: Run) -> list[Change]:
        earlier = self.rows_for(run.device, run.workload, run.rows)
        pairs = [(earlier.pop(row.key), row) for row in run.rows if row.key in earlier]
        changes = [
            Change(run.device, after.title, *finding)
            for before, after in pairs
            for finding in self._findings(before, after, spoiled=bool(run.warnings))
        ]
        left_out = ("runs", "yes", "not tried")
        return changes + [
            Change(run.device, row.title, *left_out, "not compared") for row in earlier.values()
        ]

    def _findings(
        self, before: Row, after: Row, spoiled: bool
    ) -> Iterator[tuple[str, str, str, Verdict]]:
        if before.speed is None or after.speed is None:
            yield "runs", "yes", f"no: {after.unavailable}", "regression"
            return
        if before.whole_graph and after.whole_graph is False:
            yield "backend takes the whole graph", "yes", "no", "regression"
        yield from self._speed_findings(before.speed, after.speed, spoiled)
        if before.accuracy and before.accuracy.images_digest:
            yield from _accuracy_findings(before.accuracy, after.accuracy)

    def _speed_findings(
        self, before: Speed, after: Speed, spoiled: bool
    ) -> Iterator[tuple[str, str, str, Verdict]]:
        for name, title in _SPEED_FIGURES.items():
            old, new = ([getattr(turn, name) for turn in speed.turns] for speed in (before, after))
            if None in old or None in new:
                continue
            cost = growth(*((new, old) if name == "photos_per_second" else (old, new)), _CONFIDENCE)
            verdict: Verdict = "regression"
            if cost.value <= 1 + self.tolerance:
                verdict = "no worse"
            elif cost.low is not None and cost.low <= 1:
                verdict = "within noise"
            elif cost.low is None or (spoiled and name != "peak_memory_mb"):
                verdict = "inconclusive"
            yield title, f"{geometric_mean(old):.1f}", f"{geometric_mean(new):.1f}", verdict


def _accuracy_findings(
    before: Accuracy, after: Accuracy | None
) -> Iterator[tuple[str, str, str, Verdict]]:
    if after is None or after.images_digest != before.images_digest:
        yield "accuracy", f"on {before.images:,} images", "not on the same", "not compared"
        return
    for title, old, new in (
        ("images called wrongly", before.wrong, after.wrong),
        ("malignancies called benign", before.missed, after.missed),
    ):
        verdict: Verdict = "no worse"
        if len(new) > len(old):
            is_real = chance_of_worsening(old, new) < 1 - _CONFIDENCE
            verdict = "regression" if is_real else "within noise"
        yield title, str(len(old)), str(len(new)), verdict
