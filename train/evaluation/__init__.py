"""Score a model file or a checkpoint, and report the result (docs/evaluation.md)."""

from train.evaluation.models import classify_samples
from train.evaluation.report import build_report
from train.evaluation.selection import evaluate_model

__all__ = ["build_report", "classify_samples", "evaluate_model"]
