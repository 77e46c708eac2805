"""The record of which images went into each part. Checkpoints and model files carry it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from edge_runtime.datasets.dataset import Dataset, Sample

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Split:
    method: str
    seed: int
    part_of: Mapping[str, Part]
    """By image key."""

    def samples(self, dataset: Dataset, part: Part) -> list[Sample]:
        return [sample for sample in dataset.samples if self.part_of.get(sample.key) == part]

    def learned_groups(self, dataset: Dataset) -> set[str]:
        """The patients, or else lesions, with an image in the training or validation part."""
        return {
            sample.group
            for sample in dataset.samples
            if any(self.part_of.get(key, "test") != "test" for key in (sample.key, *sample.twins))
        }

    def held_out(self, dataset: Dataset) -> list[Sample]:
        """The test part, and new images unless the model learned from their lesion or patient."""
        learned = self.learned_groups(dataset)
        return [
            sample
            for sample in dataset.samples
            if self.part_of.get(sample.key) == "test" or sample.group not in learned
        ]

    def to_json(self) -> str:
        keys = {part: sorted(k for k, p in self.part_of.items() if p == part) for part in PARTS}
        return json.dumps({"method": self.method, "seed": self.seed, **keys})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Split":
        stored = json.loads(text)
        part_of = {key: part for part in PARTS for key in stored[part]}
        return cls(stored["method"], stored["seed"], part_of)
