"""The frontier and the sustained runs, as inline SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from xml.etree.ElementTree import Element

from benchmarks.analysis.choice import frontier
from benchmarks.report.findings import METRIC_TITLES, Findings, ms
from benchmarks.results import Estimate, Metric, Window
from train.evaluation.page.markup import tag

Point = tuple[float, float]

# Okabe and Ito's colours, which stay apart in colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#a67300", "#16191d")
_LEFT, _TOP, _RIGHT_MARGIN, _BOTTOM_MARGIN = 52, 12, 16, 40
_LETTER_WIDTH, _LINE_HEIGHT = 6.2, 12


@dataclass(frozen=True)
class _Axis:
    title: str
    ticks: Sequence[float]
    start: float
    end: float
    scale: Callable[[float], float] = float

    def __call__(self, value: float) -> float:
        """The place of `value`. An interval that runs off the axis stops at its end."""
        low, high = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        share = min(1.0, max(0.0, (self.scale(value) - low) / (high - low)))
        return self.start + (self.end - self.start) * share


def colour_of(run_number: int) -> str:
    return _COLOURS[run_number % len(_COLOURS)]


def frontier_chart(findings: Findings, metric: Metric) -> Element | None:
    """A dot for each configuration and a colour for each run. None if no row has the figure."""
    plotted = [
        (number, row, row.speed.total.p90, figure)
        for number, run in enumerate(findings.runs)
        for row in run.rows
        if row.speed and (figure := row.figure(metric))
    ]
    if not plotted:
        return None
    budget = findings.budget.latency_ms
    times = [time.value for *_, time, _ in plotted]
    scores = [end for *_, figure in plotted for end in (figure.value, *_ends(figure))]
    lowest = max(0, min(scores) - (max(scores) - min(scores)) / 15)  # Room for a label.
    x = _Axis("whole answer at p90, ms", _decade_ticks(times), _LEFT, 700, math.log)
    y = _Axis(METRIC_TITLES[metric], _even_ticks(lowest, max(scores), 0.01), 330, _TOP)

    marks = []
    if budget and x.ticks[0] <= budget <= x.ticks[-1]:
        marks += [_line([(x(budget), y.start), (x(budget), y.end)], class_="level")]
        marks += [tag("text", "budget", x=x(budget) - 4, y=y.end + 12, class_="end")]
    place = {id(row): (x(time.value), y(figure.value)) for _, row, time, figure in plotted}
    best = [[r for r in frontier(run.rows, metric) if id(r) in place] for run in findings.runs]
    for number, rows in enumerate(best):
        points = [place[id(row)] for row in rows]
        steps = [p for left, right in pairwise(points) for p in (left, (right[0], left[1]))]
        marks.append(_line([*steps, *points[-1:]], class_="steps", stroke=colour_of(number)))
    labels = _Labels(place.values(), x.end)
    ways_differ = len({(row.backend, row.threads) for _, row, *_ in plotted}) > 1
    # The frontier's rows choose their labels' places first.
    for number, row, time, figure in sorted(plotted, key=lambda p: p[1] not in best[p[0]]):
        (across, up), colour, leads = place[id(row)], colour_of(number), row in best[number]
        hint = f"{findings.name_of(findings.runs[number])}: {row.title}: {ms(time.value)} ms"
        dot = tag("circle", tag("title", f"{hint}, {figure.value:.3f}"), cx=across, cy=up, r=4.5)
        dot.set("style", f"fill:{colour if leads else 'white'}")
        bars = [[(x(end), up) for end in _ends(time)], [(across, y(end)) for end in _ends(figure)]]
        parts = [*(_line(bar, class_="interval") for bar in bars if bar), dot]
        way = f" {row.backend}/{row.threads}" if ways_differ else ""
        parts += labels.beside(across, up, row.model + way)
        marks.append(tag("g", *parts, stroke=colour, class_="point leads" if leads else "point"))
    return _chart(f"{METRIC_TITLES[metric]} against latency", x, y, marks)


def sustained_chart(
    title: str, windows: Sequence[Window], figure: str, unit: str
) -> Element | None:
    """One field of the windows against time. None if the board does not report it."""
    points = [(w.until_seconds, value) for w in windows if (value := getattr(w, figure))]
    if not points:
        return None
    values = [value for _, value in points]
    x = _Axis("seconds", _even_ticks(0, windows[-1].until_seconds * 0.99, 0.01), _LEFT, 310)
    y = _Axis(unit, _even_ticks(0.9 * min(values), 1.1 * max(values), 0.01), 150, _TOP)
    held_back = [
        tag("circle", cx=x(w.until_seconds), cy=y(value), r=3, class_="throttled")
        for w in windows
        if w.throttling and (value := getattr(w, figure))
    ]
    curve = _line([(x(at), y(value)) for at, value in points], class_="curve")
    return _chart(f"{title}: {unit}", x, y, [curve, *held_back])


class _Labels:
    """Puts each label nearest to its own dot and over nothing, or leaves it to the tooltip."""

    def __init__(self, dots: Iterable[Point], right_edge: float) -> None:
        self._dots = list(dots)
        self._taken = [(across - 5, across + 5, up) for across, up in self._dots]
        self._right_edge = right_edge

    def beside(self, across: float, up: float, text: str) -> list[Element]:
        width = _LETTER_WIDTH * len(text)
        for rise in (-_LINE_HEIGHT, _LINE_HEIGHT):
            for left, near_end in ((across + 5, across + 5), (across - 5 - width, across - 5)):
                box = (left, left + width, up + rise)
                nearest = min(self._dots, key=partial(math.dist, (near_end, up + rise)))
                fits = _LEFT <= left <= self._right_edge - width
                if fits and nearest == (across, up) and self._is_free(*box):
                    self._taken.append(box)
                    return [tag("text", text, x=left + width / 2, y=up + rise + 4)]
        return []

    def _is_free(self, left: float, right: float, middle: float) -> bool:
        return not any(
            left < other_right and other_left < right and abs(middle - other) < _LINE_HEIGHT - 1
            for other_left, other_right, other in self._taken
        )


def _ends(estimate: Estimate) -> list[float]:
    return [end for end in (estimate.low, estimate.high) if end is not None]


def _decade_ticks(values: Sequence[float]) -> list[float]:
    """1, 2, 5, 10 and so on, with room on both sides of the values."""
    low, high = min(values) / 1.1, max(values) * 1.1
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in (1, 2, 5)]
    first, last = max(t for t in ticks if t <= low), min(t for t in ticks if t >= high)
    return [tick for tick in ticks if first <= tick <= last]


def _even_ticks(low: float, high: float, finest: float) -> list[float]:
    wanted = max((high - low) / 6, finest)
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted)
    first, last = math.floor(low / step), math.ceil(high / step)
    return [step * count for count in range(first - (first == last), last + 1)]


def _chart(title: str, x: _Axis, y: _Axis, marks: Iterable[Element]) -> Element:
    frame = []
    for tick in x.ticks:
        frame.append(_line([(x(tick), y.start), (x(tick), y.end)], class_="grid"))
        frame.append(tag("text", f"{tick:g}", x=x(tick), y=y.start + 15))
    for tick in y.ticks:
        frame.append(_line([(x.start, y(tick)), (x.end, y(tick))], class_="grid"))
        frame.append(tag("text", f"{tick:g}", x=x.start - 5, y=y(tick) + 4, class_="end"))
    frame += [
        tag("text", x.title, x=(x.start + x.end) / 2, y=y.start + 33),
        tag("text", y.title, x=-(y.start + y.end) / 2, y=11, transform="rotate(-90)"),
    ]
    box = f"0 0 {x.end + _RIGHT_MARGIN} {y.start + _BOTTOM_MARGIN}"
    return tag("svg", *frame, *marks, viewBox=box, role="img", aria_label=title)


def _line(points: Iterable[Point], **attributes: str) -> Element:
    return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), **attributes)
