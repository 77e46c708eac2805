"""How the terminal and the page name and print the figures."""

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
