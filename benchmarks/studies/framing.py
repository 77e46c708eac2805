"""What becomes of the triage of melanomas when the same photo is framed otherwise."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from edge_runtime import Classifier
from edge_runtime.diagnoses import is_melanoma
from edge_runtime.model_file import read_split
from edge_runtime.photo import Pixels, prepare
from edge_runtime.support.tables import aligned
from train.cli import DataOption, read_and_report
from train.data import artefacts, distortions
from train.evaluation.decisions import decisions_of

_SIDE = 224


def through_a_clip_on(pixels: Pixels) -> Pixels:
    """A circle in a black 16:9 frame."""
    circle = distortions.vignetted(pixels, clear=0.99, dark=1.01)
    margin = round(len(pixels) * 7 / 18)
    return np.pad(circle, [(0, 0), (margin, margin), (0, 0)])


def with_border(pixels: Pixels) -> Pixels:
    return np.pad(pixels, [(len(pixels) // 8,) * 2] * 2 + [(0, 0)], constant_values=255)


CHANGES: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "None": lambda pixels, _: pixels,
    "A circle in a black 16:9 frame": lambda pixels, _: through_a_clip_on(pixels),
    "A white border": lambda pixels, _: with_border(pixels),
    "Ink": artefacts.with_ink,
    "15 hairs": lambda pixels, random: artefacts.with_hair(pixels, random, 15),
    "A ruler": artefacts.with_ruler,
    "Smaller and off centre": artefacts.off_centre,
    "Red and blue swapped": lambda pixels, _: pixels[..., ::-1].copy(),
}


def framing(model: str, data: DataOption, part: Literal["test", "validation"] = "test") -> None:
    """Triage of melanomas with a surround, hair, ink, a ruler or swapped channels."""
    classifier = Classifier(model)
    samples = read_split(classifier.path).samples(read_and_report(*data), part)
    images = [prepare(sample.path, _SIDE) for sample in samples if is_melanoma(sample.label)]
    rows = [[f"{len(images)} melanomas", "routine", "urgent", "refused", "urgent ones that stay"]]
    was_urgent = None
    for name, change in CHANGES.items():
        random = np.random.default_rng(0)
        answers = classifier.predict_many(change(image, random) for image in images)
        levels = np.array([decision.triage for decision in decisions_of(answers)])
        was_urgent = levels == "urgent" if was_urgent is None else was_urgent
        counts = (str(np.sum(levels == level)) for level in ("routine", "urgent", "unassessable"))
        rows.append([name, *counts, f"{np.mean(levels[was_urgent] == 'urgent'):.1%}"])
    print(*aligned(rows, 1), sep="\n")
