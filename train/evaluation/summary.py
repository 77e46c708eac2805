"""The figures for one set of images, with 95% intervals from resampling its lesions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edge_runtime.datasets.metrics import Values, Weights
from train.evaluation.figures import BY_CLASS, Figures
from train.evaluation.outcomes import Outcomes

Summary = dict[str, Any]
Estimate = dict[str, float | None]

MIN_LESIONS = 10
# A figure that rests on under five lesions is undefined in more resamples than this.
_MAX_UNDEFINED_SHARE = 0.01
# An interval's ends wander by 1 / sqrt(images x resamples), so a large set needs fewer resamples.
_IMAGE_DRAWS = 10_000_000
_FEWEST_RESAMPLES, _MOST_RESAMPLES = 200, 1000
_WEIGHTS_AT_ONCE = 100_000  # Few enough to stay in the processor's cache.


def resamples_for(images: int) -> int:
    return int(np.clip(_IMAGE_DRAWS // images, _FEWEST_RESAMPLES, _MOST_RESAMPLES))


def summarise(outcomes: Outcomes, resamples: int, seed: int) -> Summary:
    images, draws = len(outcomes.truth), draws_of(outcomes, resamples, seed)
    sizes = np.bincount(outcomes.truth[outcomes.has_class], minlength=len(outcomes.labels)).tolist()
    return {
        "images": images,
        "lesions": outcomes.lesions,
        "malignant_images": (
            int(outcomes.is_malignant.sum()) if outcomes.malignant_class.any() else None
        ),
        "resamples": len(draws["accuracy"]) - 1,
        **{name: estimate(values) for name, values in draws.items() if name not in BY_CLASS},
        "classes": {
            label: {"images": sizes[index]}
            | {name: estimate(draws[name][:, index]) for name in BY_CLASS}
            for index, label in enumerate(outcomes.labels)
        },
    }


def draws_of(outcomes: Outcomes, resamples: int, seed: int) -> dict[str, Values]:
    """Each figure, followed by its resamples."""
    if outcomes.lesions < MIN_LESIONS:
        resamples = 0
    figures, once = Figures(outcomes), np.ones((1, len(outcomes.truth)), np.int64)
    batches = [figures(once), *map(figures, _resampled(outcomes, resamples, seed))]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _resampled(outcomes: Outcomes, resamples: int, seed: int) -> Iterator[Weights]:
    """Rows of how often each image is drawn, when as many lesions are drawn with replacement."""
    random, lesions = np.random.default_rng(seed), outcomes.lesions
    step = max(1, _WEIGHTS_AT_ONCE // len(outcomes.truth))
    for done in range(0, resamples, step):
        rows = min(step, resamples - done)
        drawn = random.integers(lesions, size=(rows, lesions)) + lesions * np.arange(rows)[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        yield times.take(outcomes.lesion, axis=1)


def estimate(draws: Values) -> Estimate:
    """The first draw is the figure itself, and the others are its resamples."""
    value, resampled = draws[0], draws[1:]
    found = {"value": None if np.isnan(value) else float(value), "low": None, "high": None}
    defined = resampled[~np.isnan(resampled)]
    if len(defined) > (1 - _MAX_UNDEFINED_SHARE) * len(resampled):
        low, high = np.percentile(defined, [2.5, 97.5]).tolist()
        # With no error to draw, every resample agrees; that is not certainty.
        if low < high:
            found.update(low=low, high=high)
    return found
