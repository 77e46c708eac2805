"""How faithful and how quick the explanations are."""

from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from benchmarks.studies.safety import PartOption, RealData, mask_of, part_of
from edge_runtime import Classifier
from edge_runtime.explanation.regions import featureless
from edge_runtime.explanation.shapley import explain_regions
from edge_runtime.photo import Pixels, prepare
from edge_runtime.support.extras import require_extra
from edge_runtime.support.tables import aligned
from train.data.sampling import classes_in_turn

Images = Annotated[int, typer.Option(min=2, help="How many images; classes take turns.")]
_SIDE = 224
_DELETED = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def explanations(
    model: str, data: RealData, images: Images = 70, part: PartOption = "test"
) -> None:
    """Deletion curves, heat inside the lesion and time, beside stock shap and two blind maps."""
    require_extra("explain", "this benchmark")
    classifier, random = Classifier(model), np.random.default_rng(0)
    distance = np.hypot(*(np.indices((_SIDE, _SIDE)) - _SIDE / 2))
    labels = classifier.info.labels
    methods: dict[str, Callable[[Pixels, int], np.ndarray]] = {
        "Grad-CAM": lambda x, k: classifier.predict(x).class_maps[..., k],
        "SHAP": lambda x, k: explain_regions(classifier, x, labels[k]).values,
        "Stock shap": _stock_shap(classifier),
        "Centred blob": lambda x, k: np.exp(-((distance / (_SIDE / 4)) ** 2) / 2),
        "Random": lambda x, k: random.random((7, 7)),
    }
    figures = defaultdict(list)
    for sample in classes_in_turn(part_of(classifier, data, part), 0, images):
        pixels, mask = prepare(sample.path, _SIDE), mask_of(sample, data)
        top = int(np.argmax(list(classifier.predict(pixels).scores.values())))
        for name, method in methods.items():
            started = perf_counter()
            grid = method(pixels, top)
            seconds, heat = perf_counter() - started, _enlarged(grid)
            inside = heat.clip(0)[mask].sum() / max(heat.clip(0).sum(), 1e-12)
            figures[name].append([seconds, inside, *_deletion(classifier, pixels, heat, top)])
    rows = [["method", "median ms", "in the lesion", *(f"{share:.0%}" for share in _DELETED)]]
    rows[0] += ["mean", "mean, flat fill", "against stock"]
    stock = np.array(figures["Stock shap"])[:, 2:-1].mean(1)
    for name, values in figures.items():
        seconds, inside, *curve, flat = np.transpose(values)
        gap = np.mean(curve, axis=0) - stock
        means = [f"{np.mean(each):.3f}" for each in (inside, *curve, curve, flat)]
        paired = f"{gap.mean():+.3f} ± {1.96 * gap.std(ddof=1) / len(gap) ** 0.5:.3f}"
        rows.append([name, f"{1000 * np.median(seconds):.1f}", *means, paired])
    print(*aligned(rows, 1), sep="\n")


def _stock_shap(classifier: Classifier) -> Callable[[Pixels, int], np.ndarray]:
    """As in shap's own image examples, on the same model file and threads."""
    import shap

    def model(batch: np.ndarray) -> np.ndarray:
        run = classifier.runner.engine.run
        return np.array([run(image.astype(np.uint8)).probabilities for image in batch])

    explainer = shap.Explainer(model, shap.maskers.Image("blur(128,128)", (_SIDE, _SIDE, 3)))

    def explain(pixels: Pixels, label: int) -> np.ndarray:
        found = explainer(pixels[None], max_evals=500, batch_size=50, outputs=[label], silent=True)
        return found.values[0].sum((2, 3))

    return explain


def _deletion(classifier: Classifier, pixels: Pixels, heat: np.ndarray, label: int) -> list[float]:
    """The label's probability as the hottest pixels are blurred away, then its mean for a flat
    fill, which neither SHAP has seen. Lower is more faithful."""
    # A faint smooth copy breaks the ties inside a region.
    smooth = _enlarged(np.asarray(Image.fromarray(heat).resize((7, 7), Image.Resampling.BOX)))
    order = np.argsort(np.argsort(-(heat + 1e-4 * smooth), axis=None)).reshape(_SIDE, _SIDE, 1)

    def curve(fill: np.ndarray) -> list[float]:
        images = (np.where(order < share * order.size, fill, pixels) for share in _DELETED)
        return [float(classifier.runner.engine.run(x).probabilities[label]) for x in images]

    flat = pixels.mean((0, 1)).astype(np.uint8)
    return [*curve(featureless(pixels)), float(np.mean(curve(flat)))]


def _enlarged(grid: np.ndarray) -> np.ndarray:
    """Regions keep their edges, and the network's coarse maps are smoothed as overlays are."""
    how = Image.Resampling.BICUBIC if len(grid) <= 14 else Image.Resampling.NEAREST
    return np.asarray(Image.fromarray(grid.astype(np.float32)).resize((_SIDE, _SIDE), how))
