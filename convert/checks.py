"""What a converted graph must pass before it is written."""

from collections.abc import Sequence

import numpy as np

from edge_runtime.engine import Outputs
from edge_runtime.errors import CheckFailedError
from edge_runtime.metrics import Probabilities, Truth, score
from edge_runtime.self_test import SelfTest

ACCURACY_KEPT = 0.99
_FLOAT_TOLERANCE = 0.01


def compare_with_float(
    truth: Truth, reference: Probabilities, converted: Probabilities, labels: Sequence[str]
) -> dict[str, float]:
    """Scores of both graphs on validation images. Fails if conversion cost accuracy."""
    before, after = score(truth, reference, labels), score(truth, converted, labels)
    # Among fewer than a hundred images, one near-tie would be more than the whole allowance.
    allowance = max((1 - ACCURACY_KEPT) * before.accuracy, 1.5 / len(truth))
    if before.accuracy - after.accuracy > allowance:
        raise CheckFailedError(
            f"validation accuracy fell from {before.accuracy:.3f} to {after.accuracy:.3f}, "
            f"below {ACCURACY_KEPT:.0%} of float; try --quantize fp16"
        )
    return {
        "images": len(truth),
        "accuracy": round(after.accuracy, 4),
        "balanced_accuracy": round(after.balanced_accuracy, 4),
        "float_accuracy": round(before.accuracy, 4),
        "float_balanced_accuracy": round(before.balanced_accuracy, 4),
        "agreement": round(float(np.mean(reference.argmax(1) == converted.argmax(1))), 4),
    }


def check_float_rebuild(expected: SelfTest, outputs: Outputs) -> None:
    """Float arithmetic is nearly the same everywhere, so this catches any wrong weight or layer."""
    if not np.allclose(outputs.class_maps.ravel(), expected.class_maps, 0.001, _FLOAT_TOLERANCE):
        raise CheckFailedError("the rebuilt float network does not give the released outputs")


def check_quantised_rebuild(expected: SelfTest, outputs: Outputs) -> None:
    if not expected.accepts(outputs):
        raise CheckFailedError("the quantised network does not give the released outputs")
