"""The report as lines of text."""

from edge_runtime.diagnoses import NOTICE
from edge_runtime.support.tables import aligned
from train.evaluation.decisions import COLUMNS, group_rows_of, rows_of
from train.evaluation.groups import FACETS
from train.evaluation.report import Report
from train.evaluation.summary import Estimate
from train.evaluation.wording import HEADLINES, TITLES, facet_title, interval, number

_MAX_SOURCES = 6
_SHOWN_FACETS = ("data_set", "skin")


def format_report(report: Report) -> list[str]:
    overall = report["overall"]
    rows = [["images", f"{overall['images']:,}", f"of {overall['lesions']:,} lesions"]]
    rows += [[title, *_cells(overall[name])] for name, title in TITLES.items()]
    rows += [
        [f"recall {label}", *_cells(figures["recall"]), f"of {figures['images']:,}"]
        for label, figures in overall["classes"].items()
        if figures["images"]
    ]
    lines = aligned(rows)
    if 0 < len(report["without_source"]) <= _MAX_SOURCES:
        rows = [["without source", "images", *(TITLES[name] for name in HEADLINES)]]
        rows += [
            [source, f"{rest['images']:,}", *(number(rest[name]["value"]) for name in HEADLINES)]
            for source, rest in report["without_source"].items()
        ]
        lines += ["", *aligned(rows)]
    shown = [facet for facet in report["by"] if facet in _SHOWN_FACETS or facet not in FACETS]
    for facet in (facet for facet in shown if len(report["by"][facet]) > 1):
        rows = [[facet_title(facet), "images", "balanced accuracy", "", "malignant AUC", ""]]
        rows += [
            [name, f"{s['images']:,}", *_cells(s["balanced_accuracy"]), *_cells(s["malignant_auc"])]
            for name, s in report["by"][facet].items()
        ]
        lines += ["", *aligned(rows)]
    if triage := report.get("triage"):
        rows = rows_of(triage, sources=len(triage["without_source"]) <= _MAX_SOURCES)
        rows += [row for facet in shown for row in group_rows_of(triage["by"].get(facet, {}))]
        lines += ["", *aligned([["triage", *COLUMNS], *rows])]
    cautions = [f"Caution: {caution}" for caution in report["cautions"]]
    return [*lines, "", *cautions, f"Brackets hold 95% intervals. {NOTICE}"]


def _cells(estimate: Estimate) -> tuple[str, str]:
    bounds = interval(estimate)
    return number(estimate["value"]), f"({bounds})" if bounds else ""
