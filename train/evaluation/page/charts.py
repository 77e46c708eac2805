"""ROC curves, the reliability diagram and training curves, as inline SVG."""

import math
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from train.evaluation.page.markup import tag

_LEFT, _TOP, _SIDE = 46, 10, 200
_TICKS = (0, 0.25, 0.5, 0.75, 1)


def roc_chart(name: str, points: Sequence[Sequence[float]], level: float | None = None) -> Element:
    """`level` marks a sensitivity with a line."""
    marks = [_line(points, "curve")]
    if level is not None:
        label = tag("text", f"{level:.0%} sensitivity", x=_x(0.98), y=_y(level) + 14, class_="end")
        marks += [_line([(0, level), (1, level)], "level"), label]
    return _unit_square(f"ROC curve, {name}", "1 - specificity", "sensitivity", marks)


def reliability_chart(bins: Sequence[dict[str, float]]) -> Element:
    """A dot for each bin, whose size grows with its images."""
    points = [(entry["confidence"], entry["accuracy"]) for entry in bins]
    largest = max(entry["images"] for entry in bins)
    dots = [
        tag("circle", cx=_x(x), cy=_y(y), r=2 + 6 * (entry["images"] / largest) ** 0.5)
        for (x, y), entry in zip(points, bins, strict=True)
    ]
    marks = [_line(points, "curve"), *dots]
    return _unit_square("Reliability diagram", "confidence in the top label", "accuracy", marks)


def epochs_chart(title: str, solid: Sequence[float], dashed: Sequence[float]) -> Element:
    """Two figures of 0 or more, with a value for each epoch."""
    width = len(_TICKS[1:]) * math.ceil(len(solid) / len(_TICKS[1:]))
    height = max(1, math.ceil(max(*solid, *dashed)))
    first, second = (
        [(epoch / width, value / height) for epoch, value in enumerate(values, 1)]
        for values in (solid, dashed)
    )
    dots = [tag("circle", cx=_x(x), cy=_y(y), r=2) for x, y in first]
    marks = [_line(second, "level"), _line(first, "curve"), *dots]
    return _chart(title, "epoch", title, marks, width, height)


def _unit_square(title: str, across: str, up: str, marks: Iterable[Element]) -> Element:
    return _chart(title, across, up, [_line([(0, 0), (1, 1)], "diagonal"), *marks], 1, 1)


def _chart(
    title: str, across: str, up: str, marks: Iterable[Element], width: int, height: int
) -> Element:
    frame = []
    for tick in _TICKS:
        frame += [
            _line([(tick, 0), (tick, 1)], "grid"),
            _line([(0, tick), (1, tick)], "grid"),
            tag("text", f"{tick * width:g}", x=_x(tick), y=_y(0) + 15),
            tag("text", f"{tick * height:g}", x=_x(0) - 5, y=_y(tick) + 4, class_="end"),
        ]
    frame += [
        tag("text", across, x=_x(0.5), y=_y(0) + 31),
        tag("text", up, x=-_y(0.5), y=11, transform="rotate(-90)"),
    ]
    box = f"0 0 {_x(1) + 10} {_y(0) + 36}"
    return tag("svg", *frame, *marks, viewBox=box, role="img", aria_label=title)


def _line(points: Iterable[Sequence[float]], style: str) -> Element:
    coordinates = " ".join(f"{_x(x):.1f},{_y(y):.1f}" for x, y in points)
    return tag("polyline", points=coordinates, class_=style)


def _x(share: float) -> float:
    return _LEFT + _SIDE * share


def _y(share: float) -> float:
    return _TOP + _SIDE * (1 - share)
