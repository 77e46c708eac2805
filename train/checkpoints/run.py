"""Everything that defines a training run, apart from the images."""

import json
from dataclasses import dataclass, field

from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets import Reading
from edge_runtime.photo.framing import Framing
from train.models.architecture import Architecture
from train.recipes import Recipe


@dataclass(frozen=True)
class Run:
    architecture: Architecture
    recipe: Recipe
    labels: tuple[str, ...]
    malignant: tuple[str, ...]
    backbone_checksums: dict[str, str]
    trained_on: str
    licence: str
    started_from: str | None = None
    """A released model's name or a checkpoint's path, as each of `teachers` is."""
    teachers: tuple[str, ...] = ()
    framing: Framing = "whole"
    photo_types: tuple[PhotoType, ...] = ("dermoscopy",)
    reading: Reading = field(default_factory=Reading)
    """How its tables were read, for `convert` to read them again."""

    @classmethod
    def from_json(cls, text: str) -> "Run":
        fields = json.loads(text, object_hook=_with_tuples)
        fields["architecture"] = Architecture(**fields["architecture"])
        fields["recipe"] = Recipe(**fields["recipe"])
        fields["reading"] = Reading(**fields.get("reading", {}))
        if teacher := fields.pop("teacher", None):  # Formats 1 and 2 name one at most.
            fields["teachers"] = (teacher,)
        return cls(**fields)


def _with_tuples(fields: dict[str, object]) -> dict[str, object]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
