"""The results as one HTML page that needs no network and no script."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

from benchmarks.analysis.choice import frontier, recommend
from benchmarks.report import findings as say
from benchmarks.report.charts import colour_of, frontier_chart, sustained_chart
from benchmarks.report.findings import METRIC_TITLES, STAGE_TITLES, Findings, ms
from benchmarks.results import METRICS, STAGES, Estimate, Latency, Row, Run
from train.evaluation.page.frame import framed
from train.evaluation.page.markup import table, tag

_SUSTAINED_PANELS = {"total_p50_ms": "whole at p50, ms", "celsius": "°C", "megahertz": "MHz"}


def render_page(findings: Findings) -> bytes:
    def by_run(content: Callable[[Findings, Run], Iterator[Element]]) -> list[Element]:
        parts = [(run, list(content(findings, run))) for run in findings.runs]
        if len(parts) == 1:
            return parts[0][1]
        return [e for run, part in parts if part for e in (tag("h3", findings.name_of(run)), *part)]

    sections = {
        "What to ship": by_run(_advice),
        "Comparison": list(_comparison(findings)),
        "Frontier": list(_frontiers(findings)),
        "Configurations": by_run(_overview),
        "Stages": by_run(_stages),
        "Single stream": by_run(_single_stream),
        "Sustained": by_run(_sustained),
        "Conditions": by_run(lambda _, run: (tag("p", line) for line in say.setting(run))),
    }
    style = tag("style")
    style.text = files("benchmarks.report").joinpath("style.css").read_text("utf-8")
    devices = "; ".join(f"{run.device}, {run.started[:10]}" for run in findings.runs)
    preamble = [style, tag("p", f"Measured on {devices}."), *_cautions(findings)]
    return framed("Latency against accuracy", preamble, {k: v for k, v in sections.items() if v})


def _cautions(findings: Findings) -> Iterator[Element]:
    for run in findings.runs:
        if run.warnings:
            text = f"The run on {findings.name_of(run)} was spoiled. {' '.join(run.warnings)}"
            yield tag("p", text, class_="caution")
    if len({(run.workload.photos_digest, run.workload.explanation) for run in findings.runs}) > 1:
        text = "The runs timed different photos or explanations, so compare only their inference."
        yield tag("p", text, class_="caution")
    scored = [row.accuracy for run in findings.runs for row in run.rows if row.accuracy]
    if len({(accuracy.images_digest, accuracy.images) for accuracy in scored}) > 1:
        yield tag("p", "The accuracies come from different images.", class_="caution")


def _advice(findings: Findings, run: Run) -> Iterator[Element]:
    first, *rest = findings.advice(run)
    yield tag("p", tag("b", first), *(f" {line}" for line in rest), class_="notice")
    if best := recommend(run, findings.budget):
        yield tag("p", tag("code", say.command_for(best)))


def _comparison(findings: Findings) -> Iterator[Element]:
    if findings.changes is None:
        return
    yield tag("p", tag("b", findings.verdict()))
    rows: dict[bool, list[list[Element]]] = {False: [], True: []}
    for change in findings.changes:
        name = tag("th", change.configuration, tag("small", change.device), scope="row")
        cells = [tag("td", text) for text in (change.figure, change.before, change.after)]
        verdict = tag("td", change.verdict, class_=change.verdict.replace(" ", "-"))
        rows[change.verdict == "no worse"].append([name, *cells, verdict])
    header = ["configuration", "figure", "before", "after", "verdict"]
    if rows[False]:
        yield tag("div", table("Changes", header, rows[False]), class_="changes")
    if rows[True]:
        yield tag("details", tag("summary", "No worse"), table("No worse", header, rows[True]))


def _frontiers(findings: Findings) -> Iterator[Element]:
    yield _note(
        "Up and to the left is better. Filled dots are on the frontier: nothing on their device is "
        "both quicker and more accurate. Bars are 95% intervals, across turns for time and across "
        "lesions for accuracy. A label gives the model, then any backend and threads that differ."
    )
    swatches = (
        tag("li", tag("span", class_="swatch", style=f"background:{colour_of(n)}"), name)
        for n, name in enumerate(map(findings.name_of, findings.runs))
    )
    yield tag("ul", *swatches, class_="legend")
    for metric in sorted(METRICS, key=lambda metric: metric != findings.budget.metric):
        title, chart = METRIC_TITLES[metric], frontier_chart(findings, metric)
        if chart is None:
            plot = _note(f"No {title} is known. Give --data to measure it.")
        else:
            plot = tag("div", chart, class_="plot", role="region", aria_label=title, tabindex="0")
        is_chosen = metric == findings.budget.metric
        yield plot if is_chosen else tag("details", tag("summary", f"By {title}"), plot)


def _overview(findings: Findings, run: Run) -> Iterator[Element]:
    best = frontier(run.rows, findings.budget.metric)
    rows = [
        [
            _name(row, "on the frontier" if row in best else ""),
            tag("td", say.backend_of(row)),
            *map(_cell, (speed.total.p90, speed.cold_start_ms, speed.photos_per_second)),
            tag("td", f"{speed.peak_memory_mb:,.0f}" if speed.peak_memory_mb else "-"),
            tag("td", f"{row.file_mb:,.1f}"),
            *(_cell(row.figure(metric), "{:.3f}".format) for metric in METRICS),
        ]
        for row in run.rows
        if (speed := row.speed)
    ]
    header = ["configuration", "backend used", "whole at p90, ms", "cold start, ms"]
    header += ["photos a second", "peak memory, MB", "file, MB", *METRIC_TITLES.values()]
    if rows:
        yield table("Configurations", header, rows)
    yield from map(_note, (*say.remarks(run), *say.unavailable(run)))


def _stages(findings: Findings, run: Run) -> Iterator[Element]:
    def cells(latency: Latency | None) -> Sequence[Element]:
        return [_cell(getattr(latency, rank, None)) for rank in ("p50", "p90", "p99")]

    rows = [
        [_name(row, f"{speed.samples:,} samples in {len(speed.turns)} turns")]
        + [cell for stage in STAGES for cell in cells(getattr(speed, stage))]
        for row in run.rows
        if (speed := row.speed)
    ]
    ranks = [f"{stage} {rank}" for stage in STAGE_TITLES.values() for rank in ("p50", "p90", "p99")]
    if rows:
        yield table("Stages", ["ms", *ranks], rows)


def _single_stream(findings: Findings, run: Run) -> Iterator[Element]:
    rows = [
        [_name(row), *(tag("td", text) for text in figures)]
        for row in run.rows
        if (stream := row.mlperf)
        for figures in [(ms(stream.p90_ms), f"{stream.samples:,}", f"{stream.seconds:.0f}")]
    ]
    if rows:
        yield table("Single stream", ["configuration", "p90, ms", "samples", "seconds"], rows)
        yield _note(
            "From resized pixels to the answer, under MLPerf Mobile's single-stream rule. "
            "This is not an MLPerf result."
        )


def _sustained(findings: Findings, run: Run) -> Iterator[Element]:
    for row in run.rows:
        if row.sustained:
            windows, slow_down = row.sustained.windows, row.sustained.slow_down
            charts = [sustained_chart(row.title, windows, *p) for p in _SUSTAINED_PANELS.items()]
            flags = ", ".join(sorted({flag for window in windows for flag in window.throttling}))
            yield tag("h4", f"{row.title}: {slow_down:.2f} times its first time by the end")
            yield tag("div", *(chart for chart in charts if chart is not None), class_="panels")
            if flags:
                yield _note(f"Dots mark where the processor was held back: {flags}.")


def _name(row: Row, remark: str = "") -> Element:
    details = (row.title.removeprefix(f"{row.model}, "), remark)
    return tag("th", row.model, *(tag("small", text) for text in details), scope="row")


def _cell(figure: Estimate | None, written: Callable[[float], str] = ms) -> Element:
    if figure is None:
        return tag("td", "-")
    ends = [written(end) for end in (figure.low, figure.high) if end is not None]
    return tag("td", tag("b", written(figure.value)), tag("small", " to ".join(ends)))


def _note(text: str) -> Element:
    return tag("p", text, class_="note")
