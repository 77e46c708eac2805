"""The latency-accuracy frontier, and the configuration to ship."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.analysis.uncertainty import chance_of_worsening
from benchmarks.results import Metric, Row, Run

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Budget:
    latency_ms: float | None = None
    """For the whole answer, at p90."""
    memory_mb: float | None = None
    metric: Metric = "balanced_accuracy"

    def admits(self, row: Row) -> bool:
        if row.speed is None:
            return False
        in_time = row.speed.total.p90.value <= (self.latency_ms or math.inf)
        return in_time and (row.speed.peak_memory_mb or math.inf) <= (self.memory_mb or math.inf)


def latency_of(row: Row) -> float:
    return row.speed.total.p90.value if row.speed else math.inf


def score_of(row: Row, metric: Metric) -> float:
    figure = row.figure(metric)
    return figure.value if figure else -math.inf


def are_comparable(rows: Sequence[Row]) -> bool:
    """Whether all their scores come from the same images."""
    scores = (row.accuracy for row in rows if row.accuracy and row.speed)
    return len({(s.images, s.images_digest, s.validation_digest) for s in scores}) <= 1


def shippable(run: Run, budget: Budget) -> list[Row]:
    return [row for row in run.rows if budget.admits(row) and row.has_checks]


def frontier(rows: Sequence[Row], metric: Metric) -> list[Row]:
    """The rows that no other beats in both time and `metric`, the quickest first."""
    if not are_comparable(rows):
        return []
    kept: list[Row] = []
    timed = (row for row in rows if row.speed)
    for row in sorted(timed, key=lambda row: (latency_of(row), -score_of(row, metric))):
        if not kept or score_of(row, metric) > score_of(kept[-1], metric):
            kept.append(row)
    return kept


def most_accurate(run: Run, budget: Budget) -> Row | None:
    """Within the budget; of equals, the quickest."""
    candidates = frontier(shippable(run, budget), budget.metric)
    return candidates[-1] if candidates else None


def recommend(run: Run, budget: Budget) -> Row | None:
    """The quickest row within the budget that the data cannot tell from the most accurate one."""
    if not (candidates := frontier(shippable(run, budget), budget.metric)):
        return None
    *quicker, best = candidates
    return next((row for row in quicker if not _is_worse(row, best, budget.metric)), best)


def _is_worse(row: Row, best: Row, metric: Metric) -> bool:
    figure = best.figure(metric)
    if not (figure and row.accuracy and best.accuracy):
        return True
    reach = 1.96 * math.sqrt(figure.value * (1 - figure.value) / best.accuracy.images)
    if score_of(row, metric) < (figure.value - reach if figure.low is None else figure.low):
        return True
    # Lesion by lesion, the same images can show what two overlapping intervals do not.
    errors = (best.accuracy.wrong, row.accuracy.wrong), (best.accuracy.missed, row.accuracy.missed)
    return any(chance_of_worsening(*pair) < _SIGNIFICANCE for pair in errors)
