"""Time contenders in turns, so that a busy spell on the machine falls on all alike."""

import multiprocessing
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from time import perf_counter, sleep
from typing import Any, TypeVar

from edge_runtime.errors import EdgeDermError

Item = TypeVar("Item")
Result = TypeVar("Result")

# An idle XNNPACK pool spins for a moment, and would take a core from the next contender.
_SETTLE_SECONDS = 0.05


def in_turns(
    contenders: Mapping[str, Callable[[Item], Result]], warm_up: Item, rounds: int
) -> Iterator[tuple[str, Callable[[Item], Result]]]:
    """Each contender once a round, warmed up and ready to be timed."""
    for _ in range(rounds):
        for name, work in contenders.items():
            sleep(_SETTLE_SECONDS)
            work(warm_up)
            yield name, work


def milliseconds_each(
    contenders: Mapping[str, Callable[[Item], object]], items: Sequence[Item], rounds: int
) -> dict[str, float]:
    """The median over rounds of the mean time for an item."""
    means: dict[str, list[float]] = {name: [] for name in contenders}
    for name, work in in_turns(contenders, items[-1], rounds):
        started = perf_counter()
        for item in items:
            work(item)
        means[name].append(1000 * (perf_counter() - started) / len(items))
    return {name: statistics.median(values) for name, values in means.items()}


def in_fresh_process(work: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(work, *arguments).result()
        except BrokenProcessPool as error:
            raise EdgeDermError("a benchmark's process died, perhaps for lack of memory") from error
