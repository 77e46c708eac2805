"""How the terminal and the page name and print the figures."""

from edge_runtime.answers.triage import Thresholds
from edge_runtime.model_file import ModelInfo
from train.evaluation.summary import Estimate

TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "specificity_at_95_sensitivity": "specificity at 95% sensitivity",
    "malignant_sensitivity": "malignant called malignant",
    "malignant_specificity": "benign called benign",
    "malignant_auc": "malignant AUC",
    "macro_f1": "macro F1",
    "macro_auc": "macro AUC",
    "calibration_error": "calibration error",
}
HEADLINES = tuple(TITLES)[:3]


def facet_title(facet: str) -> str:
    return "body site" if facet == "site" else facet.replace("_", " ")


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def interval(estimate: Estimate) -> str:
    """Empty where there is none."""
    if estimate["low"] is None:
        return ""
    return f"{number(estimate['low'])} to {number(estimate['high'])}"


def threshold_rows(info: ModelInfo) -> list[tuple[str, str]]:
    rows = [("triage", _triage(info.thresholds))]
    if info.close_ups:
        rows.append(("triage of close-ups", _triage(info.close_ups.thresholds)))
    return rows


def _triage(thresholds: Thresholds) -> str:
    routine = "nothing routine, as validation holds too few malignant lesions"
    if thresholds.routine_below is not None:
        routine = f"routine below {thresholds.routine_below:.3f}"
    return f"urgent from {thresholds.urgent_from:.3f}, {routine}"
