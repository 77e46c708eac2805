"""`edge-derm benchmark`."""

import math
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.results import Explanation, Metric
from edge_runtime.classifier import MAX_THREADS
from edge_runtime.cli.options import DelegateSettingsOption, key_values
from edge_runtime.datasets import Reading
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file.store import QUICK_MODEL
from edge_runtime.support.extras import require_extra
from edge_runtime.support.progress import note, printable
from train.cli import ColumnOption, MapLabelOption

_FAILED, _INCONCLUSIVE = 1, 3


def _positive(value: float | None) -> float | None:
    if value is not None and not (math.isfinite(value) and value > 0):
        raise typer.BadParameter("it must be a number above 0")
    return value


def benchmark(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL]...",
            help="A name, for each form of it at hand; a file; or a folder of them. Default: lite.",
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Labelled photos, to measure accuracy on.")
    ] = None,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", file_okay=False, help="For benchmark.json, .csv and .html."),
    ] = Path("runs/benchmark"),
    form: Annotated[
        list[str] | None,
        typer.Option(metavar="int8|integer|dynamic|fp16|float", help="Only this; may repeat."),
    ] = None,
    delegate: Annotated[
        list[str] | None,
        typer.Option(
            metavar="auto|cpu|gpu|npu|LIBRARY", help="May repeat. Default: cpu, gpu, npu."
        ),
    ] = None,
    delegate_option: DelegateSettingsOption = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            max=MAX_THREADS,
            metavar="N",
            help="May repeat. Default: 1, 2, 4, up to the cores.",
        ),
    ] = None,
    photos: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Photos to time. Default: --data's, or generated ones."),
    ] = None,
    explain: Annotated[Explanation, typer.Option(help="The explanation to time.")] = "gradcam",
    images: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Score only this many of --data's.")
    ] = None,
    column: ColumnOption = None,
    map_label: MapLabelOption = None,
    accuracy_from: Annotated[
        Path | None,
        typer.Option(metavar="RESULT", help="Take accuracy from an earlier result, not --data."),
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Turns for each. Default: 5, or 3 if they are slow."),
    ] = None,
    seconds: Annotated[
        float, typer.Option(metavar="S", callback=_positive, help="The timed part of a turn.")
    ] = 0.5,
    mlperf: Annotated[
        bool, typer.Option("--mlperf", help="Add p90 over at least 1,024 samples and 60 s.")
    ] = False,
    sustained: Annotated[
        float | None,
        typer.Option(metavar="S", callback=_positive, help="Add a run this long, to show heat."),
    ] = None,
    max_latency: Annotated[
        float | None,
        typer.Option(metavar="MS", callback=_positive, help="A budget for the whole, at p90."),
    ] = None,
    max_memory: Annotated[
        float | None, typer.Option(metavar="MB", callback=_positive, help="A budget for memory.")
    ] = None,
    metric: Annotated[
        Metric, typer.Option(help="What the frontier and the recommendation go by.")
    ] = "balanced_accuracy",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="This device's name. Default: the board's.")
    ] = None,
    merge: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RESULT", help="Add an earlier result; may repeat. With no MODEL, only report."
        ),
    ] = None,
    compare: Annotated[
        Path | None, typer.Option(metavar="RESULT", help="Exit with 1 on a regression from this.")
    ] = None,
    tolerance: Annotated[
        int, typer.Option(min=0, metavar="PERCENT", help="The growth that --compare lets pass.")
    ] = 10,
) -> None:
    """Find which model, form and delegate to ship on this device."""
    from benchmarks.analysis.choice import Budget
    from benchmarks.analysis.regression import Baseline
    from benchmarks.report.findings import Findings
    from benchmarks.report.terminal import format_findings
    from benchmarks.report.writing import write_reports
    from benchmarks.results_file import RESULTS_FILE, read_results, results_path
    from benchmarks.sweep.board import describe_board
    from benchmarks.sweep.configurations import configurations, find_models
    from benchmarks.sweep.measuring import Plan, Sweep
    from benchmarks.sweep.workload import choose_photos, samples_to_score

    if images and not data:
        raise EdgeDermError("--images goes with --data")
    if delegate_option and not delegate:
        raise EdgeDermError("--delegate-option goes with --delegate")
    if data and accuracy_from:
        raise EdgeDermError("give either --data or --accuracy-from")
    if compare and results_path(compare).resolve() == (out / RESULTS_FILE).resolve():
        raise EdgeDermError(f"{compare}: this run would overwrite it; give another --out")
    merged = [run for path in merge or [] for run in read_results(path)]
    baseline = Baseline(compare, read_results(compare), tolerance / 100) if compare else None
    scored = (
        [row for run in read_results(accuracy_from) for row in run.rows] if accuracy_from else []
    )

    measured = []
    if models or not merge:
        if explain == "shap":
            require_extra("explain", "SHAP")
        found = find_models(models or [QUICK_MODEL], form or [])
        options = key_values(delegate_option or [])
        swept = configurations(found, delegate or [], options, threads or [])
        samples = (
            samples_to_score(data, found, images, Reading.from_options(column, map_label))
            if data
            else []
        )
        board = describe_board()
        with tempfile.TemporaryDirectory() as scratch:
            timed, workload = choose_photos(photos, samples, explain, Path(scratch))
            if baseline:  # What would fail at the end fails now.
                baseline.rows_for(device or board.name, workload, [each.row() for each in swept])
            out.mkdir(parents=True, exist_ok=True)
            plan = Plan(timed, workload, samples, scored, rounds, seconds, mlperf, sustained)
            measured = [Sweep(swept, plan).run(device or board.name, board)]

    runs = [run for place, run in enumerate(merged) if run not in merged[:place]] + measured
    judged = measured or runs
    changes = [change for run in judged for change in baseline.compare(run)] if baseline else None
    findings = Findings(runs, Budget(max_latency, max_memory, metric), changes)
    try:
        note(f"Wrote {', '.join(write_reports(out, findings))} in {out}")
    finally:  # A full disk should not lose the figures.
        print("\n".join(map(printable, format_findings(findings))), flush=True)

    verdicts = {change.verdict for change in changes or ()}
    all_fit = all(any(map(findings.budget.admits, run.rows)) for run in judged)
    if "regression" in verdicts or not all_fit:
        raise typer.Exit(_FAILED)
    if "inconclusive" in verdicts:
        raise typer.Exit(_INCONCLUSIVE)
