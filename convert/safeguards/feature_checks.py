"""Linear probes on a model's features, which tell the type of a photo and what is wrong with it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from convert.graph import Graph, Tensor
from convert.graph.appending import averaged, concatenated
from convert.graph.blocks import block_of
from convert.safeguards.negatives import other_scenes, without_dermatoscope
from convert.safeguards.pixel_checks import PIXEL_CHECKS, pixel_measures
from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets import Sample
from edge_runtime.errors import DataError
from edge_runtime.photo import Pixels, prepare, read_upright
from train.checkpoints.run import Run
from train.data import distortions
from train.data.artefacts import with_artefacts

Features = NDArray[np.float32]
"""A row an image."""
Row = NDArray[np.floating]
"""A probe: a weight for each feature, then a bias."""

# The share of any one data set's validation images that each check may refuse.
REFUSED_SHARES = {
    "other_scene": 0.004,
    "blur": 0.003,
    "close_up": 0.012,
    "swapped": 0.001,
    "bare_skin": 0.005,
}
# A clinic has no photos of what these refuse, so they stay as strict as its own photos allow.
_SCOPE_PROBES = ("other_scene", "close_up")
_PIXEL_REFUSED_SHARE = 0.004
_MOST_VIEWS = 600
_VIEWS_OF_AN_EXAMPLE = 6
_WEIGHT_DECAY, _TYPE_DECAY = 0.04, 0.005
_ARTEFACT_CHANCE = 0.1
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


@dataclass(frozen=True)
class ScopeExamples:
    """Unlabelled photos that teach the probes what to accept and what to refuse."""

    inside: Sequence[Path] = ()
    """Dermoscopy from other cameras."""
    outside: Sequence[Path] = ()
    """What people upload by mistake: close-ups too, for a model of dermoscopy alone."""


@dataclass(frozen=True)
class Readings:
    """What a `probed` graph gives for some images."""

    samples: Sequence[Sample]
    features: Features
    pixel_measures: Features


def probe_inputs(graph: Graph) -> list[Tensor]:
    """The features, and in `lite` and `plus` the means of some earlier layers.

    The last layer has learned to ignore the camera. No form rescales what leaves a hard swish or a
    ConvNeXt stage, so one set of weights serves them all.
    """
    swishes = [o.output for o in graph.operators if o.kind == "HARD_SWISH"]
    middle = [tensor for tensor in swishes if tensor.shape[1] == graph.image.shape[1] // 16]
    taps = [middle[0], middle[2 * len(middle) // 3]] if middle else []
    sums = (o.output for o in graph.operators if o.kind == "ADD" and ".blocks." in block_of(o))
    stage_ends = {x.shape: x for x in sums if x.name.startswith("convnext/") and x.channels > 1}
    taps += list(stage_ends.values())[:-1]
    return [graph.outputs["features"], *(averaged(graph, tap) for tap in taps)]


def probed(graph: Graph) -> Graph:
    """A copy whose `features` are all that the probes read, and `checks` the pixel measures."""
    graph = graph.copy()
    if len(inputs := probe_inputs(graph)) > 1:
        graph.outputs["features"] = concatenated(graph, inputs)
    graph.outputs["checks"] = concatenated(graph, pixel_measures(graph))
    return graph


def fit_pixel_limits(validation: Readings) -> dict[str, float]:
    """Pale lesions and dark skin have less contrast and light than the usual limits allow."""
    limits = {}
    for name, check in PIXEL_CHECKS.items():
        scores = validation.pixel_measures @ np.array(check.weights)
        needed = _limit(scores, validation.samples, _PIXEL_REFUSED_SHARE, check.limit)
        limits[name] = float(np.clip(needed, check.limit, check.loosest))
    return limits


def fit_probes(
    features_of: Callable[[Iterable[Pixels]], Features],
    run: Run,
    train: Sequence[Sample],
    validation: Readings,
    examples: ScopeExamples,
    inherited: Mapping[str, Row],
) -> tuple[NDArray[np.float32], dict[str, float]]:
    """A row of weights for each probe, with its bias last, and each probe's limit.

    A fit stays as near to the `inherited` row as its images allow, since a clinic has few.
    """
    random = np.random.default_rng(run.recipe.seed)
    count, side = min(_MOST_VIEWS, 2 * len(train)), run.architecture.input_side
    of_type = {t: [s.path for s in train if s.photo_type == t] for t in run.photo_types}
    of_type = {kind: paths for kind, paths in of_type.items() if paths}

    def drawn(paths: Sequence[Path], wanted: int) -> list[Path]:
        return [paths[index] for index in islice(cycle(random.permutation(len(paths))), wanted)]

    def of_each_type(wanted: int) -> list[Path]:
        share = wanted // len(of_type) + 1
        return [path for paths in of_type.values() for path in drawn(paths, share)]

    def views(paths: Sequence[Path]) -> Iterator[Pixels]:
        return (_another_view(prepare(path, side, run.framing), random) for path in paths)

    def views_of_all(paths: Sequence[Path]) -> Iterator[Pixels]:
        return views(drawn(paths, min(_MOST_VIEWS, _VIEWS_OF_AN_EXAMPLE * len(paths))))

    type_of_examples = "dermoscopy" if "dermoscopy" in of_type else "close_up"
    inside = {type_of_examples: views_of_all(examples.inside)}
    good_of_type = {
        kind: features_of(chain(views(drawn(paths, count // len(of_type))), inside.get(kind, ())))
        for kind, paths in of_type.items()
    }
    good = np.vstack(list(good_of_type.values()))
    blurs = features_of(_defocused(view, random) for view in views(of_each_type(count // 2)))
    spoiled = features_of(_badly_lit(view, random) for view in views(of_each_type(count // 6)))
    swapped = features_of(view[..., ::-1].copy() for view in views(of_each_type(count // 4)))
    bare = features_of(_bare_skin(of_each_type(count), side, random))
    is_dermoscopy_only = "close_up" not in run.photo_types
    outside = views_of_all(examples.outside)
    scenes = features_of(
        chain(other_scenes(count // 2, side, random), () if is_dermoscopy_only else outside)
    )
    sides = {
        # A poor photo must get its own advice, and not be called something else.
        "other_scene": (np.vstack([good, blurs, spoiled, swapped, bare]), scenes),
        "blur": (good, blurs),
        "swapped": (np.vstack([good, blurs, spoiled, scenes]), swapped),
        "bare_skin": (np.vstack([good, blurs]), bare),
    }
    if is_dermoscopy_only:
        plain = (without_dermatoscope(view, random) for view in views(of_each_type(count // 4)))
        sides["close_up"] = (good, features_of(chain(plain, outside)))
    rows = {name: _separating(*pair, inherited.get(name)) for name, pair in sides.items()}
    limits = {}
    for name, row in rows.items():
        share = REFUSED_SHARES[name]
        is_strict = name in inherited and name in _SCOPE_PROBES
        usual = np.quantile(good @ row[:-1] + row[-1], 1 - share) if is_strict else 0
        scores = validation.features @ row[:-1] + row[-1]
        limits[name] = _limit(scores, validation.samples, share, float(usual))
    if len(run.photo_types) > 1:  # It refuses nothing, so it needs no limit.
        rows["photo_type"] = _type_probe(good_of_type, validation, inherited.get("photo_type"))
        limits["photo_type"] = 0.0
    return np.array(list(rows.values()), np.float32), limits


def _type_probe(
    of_type: Mapping[PhotoType, Features], validation: Readings, inherited: Row | None
) -> Row:
    """It sets no threshold, so it may learn from validation too."""
    if len(of_type) == 1:
        if inherited is None:
            raise DataError("--data must hold both types of photo that the model was trained on")
        return inherited
    types = np.array([sample.photo_type for sample in validation.samples])
    sides = {t: np.vstack([of_type[t], validation.features[types == t]]) for t in of_type}
    return _separating(sides["dermoscopy"], sides["close_up"], inherited, _TYPE_DECAY)


def _another_view(pixels: Pixels, random: np.random.Generator) -> Pixels:
    view = distortions.retaken(with_artefacts(pixels, random, _ARTEFACT_CHANCE), random)
    if random.random() < _ARTEFACT_CHANCE:
        return distortions.vignetted(view, rim := random.uniform(0.95, 1.2), rim + 0.05)
    return view


def _bare_skin(paths: Sequence[Path], side: int, random: np.random.Generator) -> Iterator[Pixels]:
    """The plainest corner of each photo, and of those only the plainest third."""

    def unevenness(pixels: Pixels) -> float:
        cells = pixels.reshape(side // 16, 16, side // 16, -1).mean((1, 3))
        return float(np.ptp(cells) / (1 + cells.mean()))

    def plainest_corner(path: Path) -> Pixels:
        whole = np.asarray(read_upright(path, 3 * side, enlarge=False))
        rows, columns = (max(1, length // 3) for length in whole.shape[:2])
        corners = (whole[::down, ::across][:rows, :columns] for down, across in _CORNERS)
        return min((prepare(corner, side) for corner in corners), key=unevenness)

    plainest = sorted(map(plainest_corner, paths), key=unevenness)[: len(paths) // 3 + 1]
    return (distortions.retaken(corner, random) for corner in plainest)


def _defocused(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """The sensor's noise stays sharp."""
    soft = distortions.blurred(pixels, random.uniform(1.5, 5))
    return distortions.with_grain(soft, random.uniform(0, 2), random)


def _badly_lit(pixels: Pixels, random: np.random.Generator) -> Pixels:
    gain = random.choice([random.uniform(0.05, 0.3), 1, random.uniform(1.6, 3)])
    return distortions.greyscale(pixels) if gain == 1 else distortions.with_gains(pixels, gain)


def _separating(
    kept: Features, refused: Features, start: Row | None, weight_decay: float = _WEIGHT_DECAY
) -> Row:
    """Logistic regression, with the two sides weighing the same, that decays towards `start`."""
    rows = np.vstack([kept, refused]).astype(np.float64)
    mean, spread = rows.mean(0), rows.std(0)
    spread += 0.1 * spread.mean() + 1e-9  # A nearly dead channel is mostly rounding noise.
    signs = np.repeat([-1, 1], [len(kept), len(refused)])
    shares = np.repeat([0.5 / len(kept), 0.5 / len(refused)], [len(kept), len(refused)])
    signed = np.column_stack([(rows - mean) / spread, np.ones(len(rows))]) * signs[:, None]
    decay = np.append(np.full(len(mean), weight_decay), 0)
    centre = 0 * decay if start is None else np.append(start[:-1] * spread, 0)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margins = signed @ weights
        value = shares @ np.logaddexp(0, -margins) + decay @ (weights - centre) ** 2 / 2
        return value, decay * (weights - centre) - (shares * expit(-margins)) @ signed

    found = minimize(loss, centre, jac=True, method="L-BFGS-B").x
    weights = found[:-1] / spread
    return np.append(weights, found[-1] - weights @ mean)


def _limit(
    scores: NDArray[np.float64], samples: Sequence[Sample], share: float, usual: float = 0
) -> float:
    """What the data set that scores highest needs."""
    if len(scores) * share < 1:  # Too few to place it, so the usual boundary stands.
        return max(usual, float(scores.max()))
    origins = np.array([sample.origin for sample in samples])
    return max(float(np.quantile(scores[origins == name], 1 - share)) for name in set(origins))
