"""The results as lines of text."""

from collections.abc import Iterator

from benchmarks.analysis.choice import frontier, recommend
from benchmarks.report.findings import (
    STAGE_TITLES,
    Findings,
    backend_of,
    command_for,
    ms,
    remarks,
    setting,
    share,
    unavailable,
)
from benchmarks.results import METRICS, STAGES, Latency, Row, Run
from edge_runtime.diagnoses import NOTICE
from edge_runtime.support.tables import aligned


def format_findings(findings: Findings) -> Iterator[str]:
    for run in findings.runs:
        yield from (findings.name_of(run), *setting(run), "")
        if timed := [row for row in run.rows if row.speed]:
            yield from _overview(timed, frontier(timed, findings.budget.metric))
            yield from ("* is on the frontier. Times are in ms, and sizes in MB.", "")
            yield from (*_stages(timed), "")
        yield from _long_modes(run)
        yield from (*remarks(run), *unavailable(run))
        yield from (f"Warning: {warning}" for warning in run.warnings)
        yield from ("", *findings.advice(run))
        if best := recommend(run, findings.budget):
            yield f"  {command_for(best)}"
        yield ""
    if findings.changes is not None:
        rows = [
            [change.configuration, change.figure, change.before, change.after, change.verdict]
            + [change.device] * (len(findings.runs) > 1)
            for change in findings.changes
            if change.verdict != "no worse"
        ]
        if rows:
            yield from aligned([["configuration", "figure", "before", "after", ""], *rows], 5)
        yield from (findings.verdict(), "")
    yield NOTICE


def _overview(timed: list[Row], best: list[Row]) -> list[str]:
    lines = [
        ["", "", "", "", "whole", "cold", "photos", "peak", "", "", "balanced", "malignant"],
        ["", "model", "backend", "threads", "p90", "start", "a second", "memory", "file"],
    ]
    lines[1] += ["accuracy", "accuracy", "sensitivity"]
    for row in timed:
        assert row.speed
        memory = row.speed.peak_memory_mb
        lines.append(
            [
                "*" if row in best else "",
                *_names(row),
                ms(row.speed.total.p90.value),
                f"{row.speed.cold_start_ms.value:,.0f}",
                ms(row.speed.photos_per_second.value),
                f"{memory:,.0f}" if memory else "-",
                f"{row.file_mb:,.1f}",
                *(share(row.figure(metric)) for metric in METRICS),
            ]
        )
    return aligned(lines, 3)


def _stages(timed: list[Row]) -> list[str]:
    def percentiles(latency: Latency | None) -> str:
        return " ".join(f"{ms(p.value):>5}" for p in vars(latency).values()) if latency else "-"

    lines = [["p50, p90, p99", "", "", *STAGE_TITLES.values()]]
    lines += [
        [*_names(row), *(f" {percentiles(getattr(row.speed, stage))}" for stage in STAGES)]
        for row in timed
    ]
    return aligned(lines, 2)


def _long_modes(run: Run) -> Iterator[str]:
    streams = [
        [*_names(row), ms(stream.p90_ms), f"{stream.samples:,}", f"{stream.seconds:.0f}"]
        for row in run.rows
        if (stream := row.mlperf)
    ]
    if streams:
        header = ["single stream", "", "", "p90", "samples", "seconds"]
        yield from (*aligned([header, *streams], 2), "")
    lines = [["sustained", "", "", "first p50", "last p50", "slow-down", "peak °C", "throttling"]]
    for row in run.rows:
        if row.sustained:
            windows = row.sustained.windows
            heat = max(window.celsius or 0 for window in windows)
            flags = sorted({flag for window in windows for flag in window.throttling})
            times = [ms(window.total_p50_ms) for window in (windows[0], windows[-1])]
            board = [f"{heat:.0f}" if heat else "-", ", ".join(flags) or "-"]
            lines.append([*_names(row), *times, f"{row.sustained.slow_down:.2f}x", *board])
    if lines[1:]:
        yield from (*aligned(lines, 2), "")


def _names(row: Row) -> list[str]:
    asked = "" if row.delegate == row.backend else f" for {row.delegate}"
    return [row.model, backend_of(row) + asked, str(row.threads)]
