"""One face for the two kinds of model that can be scored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime import Classifier, Prediction
from edge_runtime.companion import open_companion
from edge_runtime.datasets import Part, Sample
from edge_runtime.datasets.identity import image_key
from edge_runtime.datasets.metrics import Probabilities
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.model_file import read_split
from edge_runtime.model_file.store import RELEASED_MODELS
from edge_runtime.photo import prepare_and_measure
from edge_runtime.photo.framing import placed
from edge_runtime.support.extras import require_extra
from edge_runtime.support.progress import track
from train.checkpoints.locations import fold_folder
from train.evaluation.decisions import Decision, decisions_of, probabilities_of

ClassMaps = NDArray[np.float32]
"""Rows x columns x classes."""
_BATCH_SIZE = 16


class FileModel:
    def __init__(self, model: str) -> None:
        self._classifier = Classifier(model)
        self.labels, self.malignant = self._classifier.info.labels, self._classifier.info.malignant
        self.split = read_split(self._classifier.path)

    def decisions(self, samples: Sequence[Sample], with_patients: bool) -> list[Decision]:
        return decide_samples(self._classifier, samples, with_patients)

    def class_maps(self, photo: Path) -> ClassMaps:
        return self._mapper.predict(photo).class_maps

    @cached_property
    def _mapper(self) -> Classifier:
        own = self._classifier
        return open_companion(own) if own.info.maps_from_companion else own


class CheckpointModel:
    def __init__(self, model: str, backbones: Path | None) -> None:
        require_extra("train", "evaluating a checkpoint")
        from train.checkpoints.checkpoint import Checkpoint

        self._checkpoint, self._backbones = Checkpoint.load(model), backbones
        self.labels, self.malignant = self._checkpoint.run.labels, self._checkpoint.run.malignant
        self._architecture = self._checkpoint.run.architecture
        self.split, self._framing = self._checkpoint.split, self._checkpoint.run.framing

    def probabilities(self, samples: Sequence[Sample]) -> Probabilities:
        images = track(
            read_pixels(samples, self._architecture.input_side, self._framing),
            "Scoring",
            len(samples),
        )
        batches = iter(lambda: list(islice(images, _BATCH_SIZE)), [])
        rows = [self._network.predict_on_batch(np.stack(batch))[0] for batch in batches]
        return np.concatenate(rows).astype(np.float32)

    def class_maps(self, photo: Path) -> ClassMaps:
        pixels, box, _ = prepare_and_measure(photo, self._architecture.input_side, self._framing)
        _, (last_map,) = self._network.predict_on_batch(pixels[None])
        kernel = self._network.get_layer("logits").get_weights()[0]
        maps = placed(last_map.astype(np.float32) @ kernel, box)
        return 0 * maps if self._architecture.description.maps_from_companion else maps

    @cached_property
    def _network(self) -> Any:
        """Gives probabilities and the last map. Built late, so that bad data fails fast."""
        import keras

        network = self._checkpoint.network(self._backbones)
        return keras.Model(network.input, [network.output, network.get_layer("average").input])


class FoldsModel:
    """A cross-validated run, which answers each image with the fold that held it out."""

    def __init__(self, run: Path, backbones: Path | None) -> None:
        folders = takewhile(Path.is_dir, (fold_folder(run, number) for number in count(1)))
        self._folds = [CheckpointModel(str(folder), backbones) for folder in folders]
        first = self._folds[0]
        self.labels, self.malignant = first.labels, first.malignant
        parts = [(fold, fold.split.part_of) for fold in self._folds]
        self._tester = {key: fold for fold, of in parts for key in of if of[key] == "test"}
        tested: dict[str, Part] = dict.fromkeys(self._tester, "test")
        self.split = replace(first.split, part_of={**first.split.part_of, **tested})

    def probabilities(self, samples: Sequence[Sample]) -> Probabilities:
        answers = np.zeros((len(samples), len(self.labels)), np.float32)
        for fold in self._folds:
            if rows := [row for row, s in enumerate(samples) if self._fold_for(s.key) is fold]:
                answers[rows] = fold.probabilities([samples[row] for row in rows])
        return answers

    def class_maps(self, photo: Path) -> ClassMaps:
        return self._fold_for(image_key(photo)).class_maps(photo)

    def _fold_for(self, key: str) -> CheckpointModel:
        return self._tester.get(key, self._folds[0])


Model = FileModel | CheckpointModel | FoldsModel


def open_model(model: str, backbones: Path | None = None) -> Model:
    """A released model's name means its model file, which is what users run."""
    is_checkpoint = Path(model).is_dir() or model.endswith(".safetensors")
    if not is_checkpoint or model in RELEASED_MODELS:
        return FileModel(model)
    if fold_folder(Path(model), 1).is_dir():
        return FoldsModel(Path(model), backbones)
    return CheckpointModel(model, backbones)


def decide_samples(
    classifier: Classifier, samples: Sequence[Sample], with_patients: bool = False
) -> list[Decision]:
    answers = classifier.predict_many(sample.path for sample in samples)
    if with_patients:
        answers = (
            classifier.with_patient(a, s.metadata.patient) if isinstance(a, Prediction) else a
            for a, s in zip(answers, samples, strict=True)
        )
    return decisions_of(track(answers, "Scoring", len(samples)))


def classify_samples(classifier: Classifier, samples: Sequence[Sample]) -> Probabilities:
    return probabilities_of(decide_samples(classifier, samples))
