"""The page's tables."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from edge_runtime.diagnoses import DIAGNOSES
from train.evaluation.decisions import COLUMNS
from train.evaluation.figures import BY_CLASS
from train.evaluation.page.markup import table, tag
from train.evaluation.report import Report
from train.evaluation.summary import Estimate, Summary
from train.evaluation.wording import TITLES, interval, number

FEW_LESIONS = 30
# The figures that say most about a group, and fit across a desktop screen.
_GROUP_FIGURES = tuple(TITLES)[:7]


def estimate_parts(estimate: Estimate) -> tuple[Element, Element]:
    value = estimate["value"]
    bounds = interval(estimate) or ("" if value is None else "no interval")
    return tag("b", number(value)), tag("small", bounds)


def class_table(report: Report) -> Element:
    overall = report["overall"]
    rows = []
    for label, figures in overall["classes"].items():
        size = _images(figures["images"]) + (", malignant" if label in report["malignant"] else "")
        name = _name(label, DIAGNOSES.get(label, ""), size)
        rows.append([name, *(_cell(figures[figure]) for figure in BY_CLASS)])
    for mean, meaning in (("macro", "classes count alike"), ("weighted", "by their images")):
        cells = [_cell(overall[f"{mean}_{figure}"]) for figure in BY_CLASS]
        rows.append([_name(f"{mean} mean", meaning), *cells])
    return table("Results by class", ["class", "precision", "recall", "F1", "AUC"], rows)


def confusion_table(report: Report) -> Element:
    labels, malignant = report["labels"], report["malignant"]
    rows = []
    for label, counts in zip(labels, report["confusion"], strict=True):
        cells = []
        for called, count in zip(labels, counts, strict=True):
            share = count / max(1, sum(counts))
            missed = count and label in malignant and called not in malignant
            shade = {"style": f"--share:{share:.2f}", "class_": "missed" if missed else "shaded"}
            percent = tag("small", f"{share:.0%}" if share >= 0.005 else "<1%" if count else "")
            cells.append(tag("td", f"{count:,}", percent, **shade))
        rows.append([_name(label), *cells])
    return table("Confusion matrix", ["true \\ called", *labels], rows)


def group_table(heading: str, groups: Mapping[str, Summary]) -> Element:
    header = [heading, *(TITLES[f] for f in _GROUP_FIGURES)]
    rows = []
    for name, group in groups.items():
        count = group["malignant_images"]
        title = _name(
            name, _images(group["images"]), "" if count is None else f"{count:,} malignant"
        )
        if group["lesions"] < FEW_LESIONS:
            title.append(tag("small", f"few lesions: {group['lesions']}", class_="few"))
        rows.append([title, *(_cell(group[figure]) for figure in _GROUP_FIGURES)])
    return table(f"Results: {heading}", header, rows)


def triage_table(heading: str, counted: list[list[str]]) -> Element:
    """On a phone each row becomes a card, so that no column is out of sight."""

    def titled(cell: str, title: str) -> Element:
        return tag("td", cell, data_title=title)

    rows = [[_name(*name.split(", ", 1)), *map(titled, cells, COLUMNS)] for name, *cells in counted]
    return table(f"Triage: {heading}", [heading, *COLUMNS], rows)


def reliability_table(bins: Sequence[dict[str, float]]) -> Element:
    rows = [
        [
            _name(f"{entry['above']:.1f} to {entry['up_to']:.1f}"),
            tag("td", f"{entry['images']:,}"),
            *(tag("td", number(entry[figure])) for figure in ("confidence", "accuracy")),
        ]
        for entry in bins
    ]
    return table("Reliability", ["bin", "images", "confidence", "accuracy"], rows)


def _name(name: str, *remarks: str) -> Element:
    return tag("th", name, *(tag("small", remark) for remark in remarks), scope="row")


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"


def _cell(estimate: Estimate) -> Element:
    return tag("td", *estimate_parts(estimate))
