"""Score a model file or a checkpoint on the images that its split holds out."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from edge_runtime import Classifier, PhotoError
from edge_runtime.cli.startup import require_train_extra
from edge_runtime.datasets import Dataset, Part, Sample, Split
from edge_runtime.datasets.pixels import read_pixels, truth_of
from edge_runtime.errors import DataError
from edge_runtime.metrics import Probabilities, Scores, score
from edge_runtime.model_file import read_split
from edge_runtime.progress import note, track
from train.architecture import INPUT_SIDE
from train.locations import RELEASED_MODELS

Predict = Callable[[Sequence[Sample]], Probabilities]
_BATCH_SIZE = 16


def evaluate_model(
    model: str, dataset: Dataset, part: Part = "test", backbones: Path | None = None
) -> Scores:
    is_checkpoint = Path(model).is_dir() or model.endswith(".safetensors")
    if is_checkpoint and model not in RELEASED_MODELS:
        labels, split, predict = _open_checkpoint(model, backbones)
    else:
        classifier = Classifier(model)
        labels, split = classifier.info.labels, read_split(classifier.path)
        predict = partial(classify_samples, classifier)
    samples = _scorable(dataset, split, part, labels)
    return score(truth_of(samples, labels), predict(samples), labels)


def classify_samples(classifier: Classifier, samples: Sequence[Sample]) -> Probabilities:
    rows = []
    answers = classifier.predict_many(sample.path for sample in samples)
    for answer in track(answers, "Scoring", len(samples)):
        if isinstance(answer, PhotoError):
            raise answer
        rows.append(list(answer.probabilities.values()))
    return np.array(rows, np.float32)


def format_scores(scores: Scores) -> list[str]:
    lines = [
        f"images             {scores.images:,}",
        f"accuracy           {scores.accuracy:.3f}",
        f"balanced accuracy  {scores.balanced_accuracy:.3f}",
        f"macro F1           {scores.macro_f1:.3f}",
    ]
    if scores.macro_auc is not None:
        lines.append(f"macro AUC          {scores.macro_auc:.3f}")
    sizes = [sum(row) for row in scores.confusion if any(row)]
    for (label, recall), size in zip(scores.recall.items(), sizes, strict=True):
        lines.append(f"recall {label:<11} {recall:.3f} of {size:,}")
    return lines


def _scorable(dataset: Dataset, split: Split, part: Part, labels: Sequence[str]) -> list[Sample]:
    samples = split.held_out(dataset) if part == "test" else split.samples(dataset, part)
    if part == "test" and (learned := len(dataset.samples) - len(samples)):
        note(f"Left out {learned:,} images of the model's training and validation lesions")
    if not samples:
        raise DataError(f"{dataset.source}: no images are left for the model's {part} part")
    if unknown := Counter(sample.label for sample in samples if sample.label not in labels):
        counts = ", ".join(f"{label} ({count:,})" for label, count in sorted(unknown.items()))
        problem = f"{dataset.source}: labels that the model does not know: {counts}"
        if unknown.total() == len(samples):
            raise DataError(f"{problem}; it knows {', '.join(labels)}")
        note(f"warning: {problem}; those images are left out")
    return [sample for sample in samples if sample.label in labels]


def _open_checkpoint(model: str, backbones: Path | None) -> tuple[Sequence[str], Split, Predict]:
    require_train_extra("evaluating a checkpoint")
    from train.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(model)

    def predict(samples: Sequence[Sample]) -> Probabilities:
        network = checkpoint.network(backbones)
        images = track(read_pixels(samples, INPUT_SIDE), "Scoring", len(samples))
        batches = iter(lambda: list(islice(images, _BATCH_SIZE)), [])
        return np.concatenate([network.predict_on_batch(np.stack(batch)) for batch in batches])

    return checkpoint.run.labels, checkpoint.split, predict
