"""Intervals and tests. A turn counts as one observation, since its samples share their noise."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.results import Estimate


def t_quantile(probability: float, freedom: float) -> float:
    """Of Student's t, whose density in arctan(t / sqrt(freedom)) is a power of the cosine."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    angle = np.interp(2 * probability - 1, np.append(0, mass / mass[-1]), edges)
    return math.sqrt(freedom) * math.tan(angle)


def with_interval(value: float, by_turn: Sequence[float]) -> Estimate:
    """`value` with a 95% interval from how the same figure varies, in ratio, between turns."""
    if len(by_turn) < 2:
        return Estimate(value)
    reach = math.exp(t_quantile(0.975, len(by_turn) - 1) * math.sqrt(_variance_of_mean(by_turn)))
    return Estimate(value, value / reach, value * reach)


def growth(before: Sequence[float], after: Sequence[float], confidence: float) -> Estimate:
    """The ratio of geometric means. `low` is Welch's one-sided bound, given two turns of each."""
    ratio = math.exp(np.log(after).mean() - np.log(before).mean())
    if min(len(before), len(after)) < 2:
        return Estimate(ratio)
    first, second = _variance_of_mean(before), _variance_of_mean(after)
    if first + second == 0:
        return Estimate(ratio, ratio)
    freedom = (first + second) ** 2 / (first**2 / (len(before) - 1) + second**2 / (len(after) - 1))
    return Estimate(
        ratio, ratio / math.exp(t_quantile(confidence, freedom) * (first + second) ** 0.5)
    )


def chance_of_worsening(errors_before: Sequence[int], errors_after: Sequence[int]) -> float:
    """A one-sided sign test on lesions. Each list has a lesion's number for each of its errors."""
    before, after = Counter(errors_before), Counter(errors_after)
    worse, changed = len(after - before), len(after - before) + len(before - after)
    return sum(math.comb(changed, count) for count in range(worse, changed + 1)) / 2**changed


def _variance_of_mean(values: Sequence[float]) -> float:
    return float(np.log(values).var(ddof=1)) / len(values)
