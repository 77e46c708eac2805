"""The latency-accuracy frontier, and the configuration to ship."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.results import Metric, Row, Run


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


def recommend(run: Run, budget: Budget) -> Row | None:
    """The most accurate row within the budget; of equals, the quickest."""
    candidates = frontier(shippable(run, budget), budget.metric)
    return candidates[-1] if candidates else None


def nearly_as_good(run: Run, budget: Budget, best: Row) -> Row | None:
    """The quickest other row within the budget whose figure lies inside `best`'s interval."""
    figure = best.figure(budget.metric)
    if figure is None or figure.low is None:
        return None
    candidates = frontier(shippable(run, budget), budget.metric)[:-1]
    return next((row for row in candidates if score_of(row, budget.metric) >= figure.low), None)
