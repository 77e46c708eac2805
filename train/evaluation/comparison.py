"""Two models on the same images, with intervals for their differences."""

from collections.abc import Sequence
from typing import Any

from edge_runtime.diagnoses import NOTICE
from edge_runtime.support.tables import aligned
from train.evaluation.decisions import COLUMNS, Decision, cells, count_decisions
from train.evaluation.outcomes import Outcomes
from train.evaluation.summary import draws_of, estimate, resamples_for
from train.evaluation.wording import TITLES, interval, number

Comparison = dict[str, Any]
_FIGURES = ("malignant_auc", "specificity_at_95_sensitivity", "balanced_accuracy", "accuracy")


def compare(
    names: Sequence[str],
    outcomes: Sequence[Outcomes],
    decisions: Sequence[Sequence[Decision] | None],
    seed: int,
) -> Comparison:
    """Each resample draws the same lesions for both, so what they share adds no noise."""
    shared = outcomes[0].has_class & outcomes[1].has_class
    resamples = resamples_for(len(shared))
    first, second = (
        draws_of(each.with_classes_only_for(shared), resamples, seed) for each in outcomes
    )
    figures = {}
    for name in _FIGURES:
        difference = estimate(second[name] - first[name])
        low, high = difference["low"], difference["high"]
        is_clear = low is not None and high is not None and not low <= 0 <= high
        figures[name] = {
            "values": [estimate(first[name]), estimate(second[name])],
            "difference": difference,
            "better": names[(low or 0) > 0] if is_clear else None,
        }
    pairs = zip(outcomes, decisions, strict=True)
    return {
        "models": list(names),
        "images": len(shared),
        "lesions": outcomes[0].lesions,
        "figures": figures,
        "triage": [count_decisions(each, made) if made else None for each, made in pairs],
    }


def format_comparison(comparison: Comparison, cautions: Sequence[str]) -> list[str]:
    names, figures = comparison["models"], comparison["figures"]
    rows = [["", *names, "second less first", "95% interval"]]
    for name, figure in figures.items():
        values = (number(each["value"]) for each in (*figure["values"], figure["difference"]))
        rows.append([TITLES[name], *values, interval(figure["difference"])])
    lines = [f"{comparison['images']:,} images of {comparison['lesions']:,} lesions", ""]
    lines += aligned(rows)
    triage = [
        [f"{kind}, {name}", *cells(counts[kind])]
        for kind in ("melanoma", "malignant", "benign")
        for name, counts in zip(names, comparison["triage"], strict=True)
        if counts and kind in counts
    ]
    if triage:
        lines += ["", *aligned([["triage", *COLUMNS], *triage])]
    verdicts = [
        f"{name} is better in {', '.join(better)}."
        for name in names
        if (better := [TITLES[key] for key, each in figures.items() if each["better"] == name])
    ]
    verdicts = verdicts or ["This data cannot tell the two models apart."]
    return [*lines, "", *verdicts, *(f"Caution: {caution}" for caution in cautions), NOTICE]
