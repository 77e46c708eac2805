"""The results as CSV: a row for each configuration."""

from pathlib import Path

from benchmarks.analysis.choice import frontier, recommend
from benchmarks.report.findings import Findings
from benchmarks.results import METRICS, STAGES, Estimate, Row, Run
from edge_runtime.support.spreadsheets import writing_csv

Cell = str | float | bool | None


def write_spreadsheet(path: Path, findings: Findings) -> None:
    records = [_record(findings, run, row) for run in findings.runs for row in run.rows]
    with writing_csv(path, records[0]) as write_row:
        for record in records:
            write_row(map(_written, record.values()))


def _record(findings: Findings, run: Run, row: Row) -> dict[str, Cell]:
    speed, accuracy = row.speed, row.accuracy
    record: dict[str, Cell] = {"device": run.device, "started": run.started}
    for name in ("model", "form", "delegate", "threads", "backend", "whole_graph", "unavailable"):
        record[name] = getattr(row, name)
    record |= {
        "on_frontier": row in frontier(run.rows, findings.budget.metric),
        "recommended": row is recommend(run, findings.budget),
        "file_mb": row.file_mb,
        "peak_memory_mb": speed.peak_memory_mb if speed else None,
        "cold_start_ms": speed.cold_start_ms.value if speed else None,
        "photos_per_second": speed.photos_per_second.value if speed else None,
        "samples": speed.samples if speed else None,
    }
    for stage in STAGES:
        latency = getattr(speed, stage, None)
        for rank in ("p50", "p90", "p99"):
            record[f"{stage}_{rank}_ms"] = getattr(latency, rank).value if latency else None
    record |= _interval("total_p90_ms", speed.total.p90 if speed else None)
    for metric in METRICS:
        figure = row.figure(metric)
        record |= {metric: figure.value if figure else None, **_interval(metric, figure)}
    return record | {
        "accuracy_source": accuracy.source if accuracy else None,
        "accuracy_images": accuracy.images if accuracy else None,
        "mlperf_p90_ms": row.mlperf.p90_ms if row.mlperf else None,
        "sustained_slow_down": row.sustained.slow_down if row.sustained else None,
        "photos": run.workload.photos,
        "explanation": run.workload.explanation,
        "warnings": " ".join(run.warnings),
    }


def _interval(name: str, figure: Estimate | None) -> dict[str, Cell]:
    return {f"{name}_{end}": getattr(figure, end, None) for end in ("low", "high")}


def _written(cell: Cell) -> str | float:
    if isinstance(cell, bool):
        return str(cell).lower()
    return "" if cell is None else round(cell, 4) if isinstance(cell, float) else cell
