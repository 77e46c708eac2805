"""A trained model on disk: what training changed, how it was trained, and its split."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import keras

from edge_runtime.datasets import Split
from edge_runtime.errors import ModelError
from train import networks
from train.architecture import Architecture
from train.locations import checkpoint_path
from train.pretrained import WeightSource
from train.recipes import Recipe
from train.tensor_file import Arrays, read_tensors, write_tensors

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """Everything that defines a training run, apart from the images."""

    architecture: Architecture
    recipe: Recipe
    labels: tuple[str, ...]
    malignant: tuple[str, ...]
    backbone_checksums: dict[str, str]
    trained_on: str
    licence: str

    @classmethod
    def from_json(cls, text: str) -> "Run":
        fields = json.loads(text)
        fields["architecture"] = Architecture(**fields["architecture"])
        fields["recipe"] = Recipe(**fields["recipe"])
        fields["labels"], fields["malignant"] = tuple(fields["labels"]), tuple(fields["malignant"])
        return cls(**fields)


@dataclass(frozen=True)
class Checkpoint:
    run: Run
    split: Split
    weights: Arrays
    data_path: Path | None
    """Where the data lay during training: the default for `convert --data`."""

    def save(self, path: Path) -> None:
        text = {
            "format_version": str(FORMAT_VERSION),
            "run": json.dumps(asdict(self.run)),
            "split": self.split.to_json(),
            "data_path": str(self.data_path or ""),
        }
        write_tensors(path, self.weights, text)

    @classmethod
    def load(cls, model: str | Path) -> "Checkpoint":
        path = checkpoint_path(model)
        weights, text = read_tensors(path)
        version = text.get("format_version")
        if version != str(FORMAT_VERSION):
            cause = f"checkpoint format {version} needs a newer edge-derm"
            raise ModelError(f"{path}: {cause if version else 'not a finished checkpoint'}")
        try:
            run, split = Run.from_json(text["run"]), Split.from_json(text["split"])
            return cls(run, split, weights, Path(text["data_path"]) if text["data_path"] else None)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path}: the checkpoint's description is damaged") from error

    def network(self, backbones: Path | None = None) -> keras.Model:
        source = WeightSource(backbones, self.run.backbone_checksums)
        model = networks.build(self.run.architecture, len(self.run.labels), source, restoring=True)
        assign_weights(model, self.weights)
        return model


def trained_weights(model: keras.Model) -> Arrays:
    return {name: variable.numpy() for name, variable in _trained_variables(model).items()}


def assign_weights(model: keras.Model, weights: Arrays) -> None:
    for name, variable in _trained_variables(model).items():
        variable.assign(weights[name].astype(variable.dtype))


def _trained_variables(model: keras.Model) -> dict[str, keras.Variable]:
    """The variables of every layer but the frozen backbones, by layer and variable name."""
    return {v.path: v for layer in model.layers if layer.trainable for v in layer.weights}
