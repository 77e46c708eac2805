"""SHAP over a photo's regions, on the model file itself."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_runtime.answers.verdict import scores_for
from edge_runtime.classifier import Classifier
from edge_runtime.engines.litert import AnyEngine
from edge_runtime.explanation.regions import Masker, detail_of, featureless, regions_of
from edge_runtime.photo import PhotoSource, prepare_and_measure
from edge_runtime.photo.framing import Box, placed
from edge_runtime.support.extras import require_extra
from edge_runtime.support.parallel import map_ahead
from edge_runtime.support.progress import track

MIN_BUDGET, MAX_BUDGET = 64, 20_000
_SMALL_MODEL_BUDGET, _LARGE_MODEL_BUDGET = 300, 200
# With fewer runs a region, the noise in the values costs more than the detail gains.
_RUNS_A_REGION, _FEWEST_REGIONS, _MOST_REGIONS = 15, 6, 100
_seeding = threading.Lock()

Coalitions = NDArray[np.bool_]
"""A row for each run of the model, and a column for each region: whether it shows."""


@dataclass(frozen=True)
class RegionValues:
    """`base` plus the sum of `values` is `probability`."""

    label: str
    probability: float
    base: float
    """The label's probability with every region hidden."""
    values: NDArray[np.float64]
    """A grid over the upright photo. Within a region, cells with more detail get more of it."""
    regions: NDArray[np.intp]
    """Each cell's region, or -1 in a surround that was trimmed."""


def default_budget(classifier: Classifier) -> int:
    return _LARGE_MODEL_BUDGET if classifier.runner.is_large else _SMALL_MODEL_BUDGET


def explain_regions(
    classifier: Classifier,
    photo: PhotoSource,
    label: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    *,
    progress: bool = False,
) -> RegionValues:
    """What each region adds to the probability of `label`, or of the top class.

    The model runs about `budget` times, and more runs buy smaller regions.
    """
    require_extra("explain", "SHAP")
    budget = default_budget(classifier) if budget is None else budget
    if not MIN_BUDGET <= budget <= MAX_BUDGET:
        raise ValueError(f"budget must be from {MIN_BUDGET} to {MAX_BUDGET}, not {budget}")
    info = classifier.info
    pixels, box, _ = prepare_and_measure(photo, info.input_size, info.framing)
    labels = info.labels
    index = labels.index(label) if label in labels else classifier.predict(photo).index_of(label)
    count = min(max(budget // _RUNS_A_REGION, _FEWEST_REGIONS), _MOST_REGIONS)
    detail = detail_of(pixels, hidden := featureless(pixels))
    regions = regions_of(pixels, detail, count)
    masker, engine_for_thread = (
        Masker(pixels, hidden, regions),
        classifier.runner.engines_for_batch(),
    )

    def run(engine: AnyEngine, shown: NDArray[np.bool_]) -> float:
        return scores_for(info, engine.run(masker.showing(shown)).probabilities)[index]

    def game(coalitions: Coalitions) -> Iterable[float]:
        if len(coalitions) == 1:  # Not worth starting threads for.
            return [run(classifier.runner.engine, coalitions[0])]
        results = map_ahead(
            lambda row: run(engine_for_thread(), row), coalitions, classifier.threads
        )
        return track(results, "SHAP", len(coalitions)) if progress else results

    base, values = shapley_values(game, int(regions.max()) + 1, budget, seed)
    shares = np.sqrt(detail)
    grid = (values / np.bincount(regions.ravel(), shares.ravel()))[regions] * shares
    probability = base + float(values.sum())
    return RegionValues(labels[index], probability, base, placed(grid, box), _whole(regions, box))


def _whole(regions: NDArray[np.intp], box: Box) -> NDArray[np.intp]:
    centres = (np.arange(len(regions)) + 0.5) / len(regions)
    rows, columns = (
        np.floor((centres - start) / (end - start) * len(regions)).astype(np.intp)
        for start, end in ((box.top, box.bottom), (box.left, box.right))
    )
    framed = np.pad(regions, 1, constant_values=-1)
    return framed[np.ix_(rows.clip(-1, len(regions)) + 1, columns.clip(-1, len(regions)) + 1)]


def shapley_values(
    game: Callable[[Coalitions], Iterable[float]], players: int, budget: int, seed: int
) -> tuple[float, NDArray[np.float64]]:
    """The empty coalition's worth, and each player's value: exact if `budget` covers them all."""
    import shap  # It takes a second or more.

    def worth(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.fromiter(game(rows > 0), np.float64)

    explainer = shap.KernelExplainer(worth, np.zeros((1, players)))
    with _seeding:  # The library draws from NumPy's global generator.
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            values = explainer.explain(np.ones((1, players)), nsamples=budget - 2, l1_reg=False)
        finally:
            np.random.set_state(state)
    return float(explainer.expected_value), values
