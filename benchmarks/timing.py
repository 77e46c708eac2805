"""Time contenders in turns, so that a busy spell on the machine falls on all alike."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter, sleep
from typing import TypeVar

Item = TypeVar("Item")

# An idle XNNPACK pool spins for a moment, and would take a core from the next contender.
_SETTLE_SECONDS = 0.05


def milliseconds_each(
    contenders: Mapping[str, Callable[[Item], object]], items: Sequence[Item], rounds: int
) -> dict[str, float]:
    """The median over rounds of the mean time for an item."""
    means: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            sleep(_SETTLE_SECONDS)
            work(items[-1])
            started = perf_counter()
            for item in items:
                work(item)
            means[name].append(1000 * (perf_counter() - started) / len(items))
    return {name: statistics.median(values) for name, values in means.items()}
