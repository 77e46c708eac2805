"""The table that `convert` ends with."""

import statistics
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from timeit import repeat

from convert.gate import SMALL_PART, Measured
from convert.graph.delegation import delegation_of
from convert.quantise.recipes import DESCRIPTIONS
from edge_runtime import Classifier
from edge_runtime.model_file import read_info
from edge_runtime.model_file.self_test import pattern
from train.evaluation.wording import threshold_rows

_TIMED_RUNS = 15
_ONNX_ARITHMETIC = {
    "fp16": "float16, with the head and the checks in float32",
    "none": "float32",
    "wrapped": "that of the original file",
}


def summary(path: Path) -> list[str]:
    classifier, delegation = Classifier(path, cache=False), delegation_of(path)
    info = classifier.info
    pixels = pattern(info.input_size)
    seconds = repeat(lambda: classifier.predict(pixels), number=1, repeat=_TIMED_RUNS)
    taken = delegation.operators - len(delegation.left_out)
    rows = [
        *plan_rows(info.plan),
        ("size", f"{path.stat().st_size / 1e6:.1f} MB"),
        ("latency", f"{1000 * statistics.median(seconds):.1f} ms, {classifier.threads} thread(s)"),
        (
            "on XNNPACK",
            f"{taken / delegation.operators:.1%} of {delegation.operators} operators, "
            f"in {delegation.partitions} partition(s)",
        ),
        *score_rows(info.measured),
        *threshold_rows(info),
    ]
    return [f"{name:<21}{value}" for name, value in rows]


def onnx_summary(path: Path) -> list[str]:
    info = read_info(path)
    rows = [
        ("arithmetic", _ONNX_ARITHMETIC[info.quantisation]),
        ("size", f"{path.stat().st_size / 1e6:.1f} MB"),
        *score_rows(info.measured),
        *threshold_rows(info),
    ]
    return [f"{name:<21}{value}" for name, value in rows]


def plan_rows(plan: Mapping[str, str]) -> list[tuple[str, str]]:
    """A row for each arithmetic, with its runs of neighbouring blocks."""
    runs: dict[str, list[str]] = {}
    by_backbone = sorted(plan, key=_backbone)
    for (_, arithmetic), run in groupby(by_backbone, lambda block: (_backbone(block), plan[block])):
        first, *others = run
        last = f" to {others[-1].split('/')[-1]}" if others else ""
        runs.setdefault(arithmetic, []).append(first + last)
    return [(words, ", ".join(runs[name])) for name, words in DESCRIPTIONS.items() if name in runs]


def _backbone(block: str) -> str:
    return block.partition("/")[0]


def score_rows(m: Measured | None) -> list[tuple[str, str]]:
    if m is None:
        return [("accuracy", "not measured for this form; give --data")]
    rows = [
        ("validation images", f"{m['images']:,}"),
        ("accuracy", f"{m['accuracy']:.3f}, float {m['float_accuracy']:.3f}"),
        (
            "balanced accuracy",
            f"{m['balanced_accuracy']:.3f}, float {m['float_balanced_accuracy']:.3f}; "
            f"95% interval of the change {m['balanced_change_low']:+.3f} "
            f"to {m['balanced_change_high']:+.3f}",
        ),
        ("same top class", f"{m['agreement']:.1%}"),
    ]
    if m["images"] < SMALL_PART:
        rows.append(("gate", f"under {SMALL_PART} images, so slight changes did not count"))
    if "macro_auc" in m:
        rows.append(("macro AUC", f"{m['macro_auc']:.4f}, float {m['float_macro_auc']:.4f}"))
    if "newly_routine" in m:
        lost = f"{m['newly_routine']} of {m['malignant_images']:,} malignant images"
        rows.append(("referred to routine", lost))
    return rows
