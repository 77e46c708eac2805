"""From workers' samples to figures."""

from collections.abc import Sequence
from statistics import geometric_mean, median

import numpy as np

from benchmarks.analysis.uncertainty import with_interval
from benchmarks.results import STAGES, Latency, SingleStream, Speed, Sustained, Turn, Window
from benchmarks.sweep.conditions import Reading
from benchmarks.sweep.worker import Report
from edge_runtime.datasets.metrics import Values

_WINDOWS = 20


def speed_of(reports: Sequence[Report], explained: bool) -> Speed:
    columns = [dict(zip(STAGES, np.transpose(r["stage_ms"]), strict=True)) for r in reports]
    turns = [
        Turn(
            cold_start_ms=report["cold_start_ms"],
            infer_p50_ms=percentile(times["infer"], 50),
            total_p50_ms=percentile(times["total"], 50),
            total_p90_ms=percentile(times["total"], 90),
            photos_per_second=report["photos_per_second"],
            peak_memory_mb=report["peak_memory_mb"],
        )
        for report, times in zip(reports, columns, strict=True)
    ]
    by_turn = {stage: [times[stage] for times in columns] for stage in STAGES}
    starts, rates = [t.cold_start_ms for t in turns], [t.photos_per_second for t in turns]
    return Speed(
        samples=sum(map(len, by_turn["total"])),
        cold_start_ms=with_interval(median(starts), starts),
        decode=_latency(by_turn["decode"]),
        infer=_latency(by_turn["infer"]),
        explain=_latency(by_turn["explain"]) if explained else None,
        total=_latency(by_turn["total"]),
        photos_per_second=with_interval(geometric_mean(rates), rates),
        peak_memory_mb=max(turn.peak_memory_mb or 0 for turn in turns) or None,
        turns=turns,
    )


def single_stream_of(report: Report) -> SingleStream:
    times = np.array(report["query_ms"])
    return SingleStream(percentile(times, 90), len(times), report["seconds"])


def sustained_of(report: Report, readings: Sequence[Reading]) -> Sustained:
    times = np.array(report["stage_ms"])[:, STAGES.index("total")]
    ends = np.cumsum(times) / 1000
    window_of = np.minimum(_WINDOWS - 1, (ends - times / 2000) / ends[-1] * _WINDOWS // 1)
    windows, since = [], 0.0
    for index in np.unique(window_of):
        until = float(ends[window_of == index][-1])
        during = [each for each in readings if since < each.at - report["began"] <= until]
        heat = [reading.celsius for reading in during if reading.celsius]
        clocks = [reading.megahertz for reading in during if reading.megahertz]
        flags = sorted({flag for reading in during for flag in reading.throttling or ()})
        typical = percentile(times[window_of == index], 50)
        windows.append(
            Window(until, typical, max(heat, default=None), min(clocks, default=None), flags)
        )
        since = until
    return Sustained(windows[-1].total_p50_ms / windows[0].total_p50_ms, windows)


def percentile(times: Values, rank: float) -> float:
    """The shortest measured time that `rank` per cent of the samples stay within."""
    return float(np.percentile(times, rank, method="inverted_cdf"))


def _latency(by_turn: Sequence[Values]) -> Latency:
    pooled = np.concatenate(by_turn)
    return Latency(
        *(
            with_interval(percentile(pooled, rank), [percentile(turn, rank) for turn in by_turn])
            for rank in (50, 90, 99)
        )
    )
