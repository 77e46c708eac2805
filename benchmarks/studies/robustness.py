"""How answers move when the camera changes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.studies.safety import SCORE_COLUMNS, PartOption, RealData, part_of, score_cells
from benchmarks.tables import aligned
from edge_runtime import Classifier
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.photo import Pixels
from train.data import distortions
from train.evaluation.decisions import decisions_of, probabilities_of

CHANGES: dict[str, Callable[[Pixels], Pixels]] = {
    "None": lambda pixels: pixels,
    "Warm cast, red +12% and blue -12%": partial(distortions.with_gains, gains=(1.12, 1, 0.88)),
    "Cool cast, the reverse": partial(distortions.with_gains, gains=(0.88, 1, 1.12)),
    "Green cast, +12%": partial(distortions.with_gains, gains=(1, 1.12, 1)),
    "JPEG quality 70, at 224 px": partial(distortions.as_jpeg, quality=70),
    "JPEG quality 30, at 224 px": partial(distortions.as_jpeg, quality=30),
    "Exposure x0.6": partial(distortions.with_gains, gains=0.6),
    "Exposure x1.3": partial(distortions.with_gains, gains=1.3),
    "Rotation by 45 degrees": partial(distortions.rotated, degrees=45),
    "Soft vignette, corners x0.4": partial(distortions.vignetted, clear=0.5, dark=1.41, depth=0.6),
    "Black ring touching the sides": partial(distortions.vignetted, clear=0.95, dark=1.05),
}


def robustness(model: str, data: RealData, part: PartOption = "test") -> None:
    """Score a model file under colour casts, compression, exposure, rotation and vignettes."""
    classifier = Classifier(model)
    samples = part_of(classifier, data, part)
    images = list(read_pixels(samples, classifier.info.input_size, "whole"))
    rows, tops = [["change", "same top class", *SCORE_COLUMNS]], []
    for name, change in CHANGES.items():
        decisions = decisions_of(classifier.predict_many(map(change, images)))
        tops.append(probabilities_of(decisions).argmax(1))
        same = np.mean(tops[-1] == tops[0])
        rows.append([name, f"{same:.1%}", *score_cells(classifier, samples, decisions)])
    print(*aligned(rows), sep="\n")
