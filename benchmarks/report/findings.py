"""What the terminal and the page both say about the results."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.analysis.choice import (
    Budget,
    are_comparable,
    frontier,
    latency_of,
    most_accurate,
    recommend,
    score_of,
    shippable,
)
from benchmarks.analysis.regression import Change
from benchmarks.results import Estimate, Metric, Row, Run

METRIC_TITLES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "malignant_sensitivity": "malignant sensitivity",
}
STAGE_TITLES = {
    "decode": "decode",
    "infer": "inference",
    "explain": "explanation",
    "total": "whole",
}
_EXPLANATIONS = {"gradcam": "a Grad-CAM overlay", "shap": "SHAP", "none": "no explanation"}
_SOURCES = {
    "measured": "was measured on {:,} images that no model was trained on",
    "earlier result": "is taken from an earlier result, on {:,} images",
    "model file": "is as stored in the model file, from {:,} validation images; --data measures it",
}
_UNSTEADY_RATIO = 1.25
_SAMPLES_FOR_P99 = 100


@dataclass(frozen=True)
class Findings:
    runs: Sequence[Run]
    budget: Budget
    changes: Sequence[Change] | None = None
    """None without a comparison."""

    def name_of(self, run: Run) -> str:
        is_unique = sum(other.device == run.device for other in self.runs) == 1
        return run.device if is_unique else f"{run.device}, {run.started}"

    def conclusions(self) -> dict[str, Any]:
        """For benchmark.json."""

        def named(row: Row | None) -> dict[str, Any] | None:
            return (
                dict(zip(("model", "delegate", "threads"), row.key, strict=True)) if row else None
            )

        choices = [
            {
                "device": run.device,
                "started": run.started,
                "recommended": named(recommend(run, self.budget)),
                "frontier": [named(row) for row in frontier(run.rows, self.budget.metric)],
            }
            for run in self.runs
        ]
        return {"budget": self.budget, "choices": choices, "comparison": self.changes}

    def advice(self, run: Run) -> list[str]:
        budget, best = self.budget, recommend(run, self.budget)
        limits = [f"{budget.latency_ms:g} ms at p90"] if budget.latency_ms else []
        limits += [f"{budget.memory_mb:g} MB"] if budget.memory_mb else []
        within = f"within {' and '.join(limits)}" if limits else "with no budget given"
        if not are_comparable(shippable(run, budget)):
            return ["Nothing is recommended: the scores are from different images. Give --data."]
        if best is None and any(map(budget.admits, run.rows)):
            return [f"Nothing is recommended: no file that runs {within} checks its photos."]
        if best is None:
            return [f"Nothing runs {within}.", *_closest(run)] if limits else ["Nothing ran."]
        lines = [f"Recommended {within}: {self._described(best)}."]
        if best.figure(budget.metric) is None:
            lines.append(f"It is only the quickest: no {METRIC_TITLES[budget.metric]} is known.")
        if (other := most_accurate(run, budget)) and other is not best:
            lines.append(f"Slower, and better only within noise: {self._described(other)}.")
        high = best.speed.total.p90.high if best.speed else None
        if high and budget.latency_ms and high > budget.latency_ms:
            lines.append(f"Its time may be over the budget: the interval reaches {ms(high)} ms.")
        return lines

    def verdict(self) -> str:
        verdicts = [change.verdict for change in self.changes or ()]
        if count := verdicts.count("regression"):
            return f"Regression: {count} of {len(verdicts)} figures got worse beyond noise."
        if "inconclusive" in verdicts:
            return (
                "Inconclusive: it was slower, but the run was spoiled or had one round. Repeat it."
            )
        return f"No regression in {len(verdicts) - verdicts.count('not compared')} figures."

    def _described(self, row: Row) -> str:
        parts = [f"{ms(latency_of(row))} ms"]
        if row.speed and row.speed.peak_memory_mb:
            parts.append(f"{row.speed.peak_memory_mb:,.0f} MB")
        if row.figure(metric := self.budget.metric):
            parts.append(f"{METRIC_TITLES[metric]} {score_of(row, metric):.3f}")
        return f"{row.title} ({', '.join(parts)})"


def command_for(row: Row) -> str:
    options = ["--model", row.handle, "--delegate", row.delegate]
    return shlex.join(["edge-derm", "infer", "PHOTO", *options, "--threads", str(row.threads)])


def ms(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def share(figure: Estimate | None) -> str:
    return f"{figure.value:.3f}" if figure else "-"


def backend_of(row: Row) -> str:
    return f"{row.backend}{' (in part)' if row.whole_graph is False else ''}"


def setting(run: Run) -> list[str]:
    """The board, the work and the conditions, a line each."""
    board, conditions = run.board, run.conditions

    def known(value: float | None, pattern: str) -> str:
        return "unknown" if value is None else pattern.format(value)

    hardware = [*dict.fromkeys((board.name, board.processor)), f"{board.cores} cores"]
    hardware += [f"{board.memory_mb / 1000:.1f} GB"] if board.memory_mb else []
    hardware += [board.system, *([f"{board.governor} governor"] if board.governor else [])]
    heat = known(conditions.first_celsius, "{:.0f} °C")
    heat += f", at most {conditions.peak_celsius:.0f} °C" if conditions.peak_celsius else ""
    throttling = "unknown" if conditions.throttling is None else ", ".join(conditions.throttling)
    return [
        f"Board: {', '.join(hardware)}",
        f"Versions: {', '.join(f'{name} {number}' for name, number in board.versions.items())}",
        f"Work: {run.workload.photos}, with {_EXPLANATIONS[run.workload.explanation]}",
        f"Conditions: load average {known(conditions.load_average, '{:.1f}')}; other programs "
        f"{known(conditions.other_cores, '{:.2f} cores')}; temperature {heat}; "
        f"throttling {throttling or 'none'}",
    ]


def remarks(run: Run) -> Iterator[str]:
    """What qualifies the figures without spoiling the run."""
    scored = [row.accuracy for row in run.rows if row.accuracy]
    for source, images in dict.fromkeys((each.source, each.images) for each in scored):
        yield f"Accuracy {_SOURCES[source].format(images)}."
    if refused := max((each.refused or 0 for each in scored), default=0):
        yield f"Up to {refused:,} of them would be refused as unassessable; all are scored."
    balanced = [each.balanced_accuracy for each in scored if each.images_digest]
    if any(figure and figure.low is None for figure in balanced):
        yield "Balanced accuracy gets an interval only with about five lesions of each class."
    timed = [(row, row.speed) for row in run.rows if row.speed]
    if any(speed.samples < _SAMPLES_FOR_P99 for _, speed in timed):
        yield f"With under {_SAMPLES_FOR_P99} samples, p99 is the slowest; raise --seconds."
    for row, speed in timed:
        medians = [turn.total_p50_ms for turn in speed.turns]
        if max(medians) > _UNSTEADY_RATIO * min(medians):
            yield f"Unsteady: {row.title} took {ms(min(medians))} to {ms(max(medians))} ms by turn."
        if row.threads > run.board.cores:
            yield f"{row.title} has more threads than the board has cores."


def unavailable(run: Run) -> list[str]:
    """A line for each delegate and cause."""
    models: dict[tuple[str, str], dict[str, None]] = {}
    for row in run.rows:
        if row.unavailable:
            models.setdefault((row.delegate, row.unavailable), {})[row.model] = None
    return [
        f"{delegate} is unavailable for {', '.join(names)}: {cause}"
        for (delegate, cause), names in models.items()
    ]


def _closest(run: Run) -> Iterator[str]:
    timed = [(row, row.speed.peak_memory_mb) for row in run.rows if row.speed]
    if timed:
        quickest = min((row for row, _ in timed), key=latency_of)
        yield f"The quickest is {quickest.title}, at {ms(latency_of(quickest))} ms."
    if sized := [(memory, row.title) for row, memory in timed if memory]:
        yield f"The smallest is {min(sized)[1]}, at {min(sized)[0]:,.0f} MB."
