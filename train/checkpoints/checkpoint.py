"""A trained model on disk: what training changed, how it was trained, and its split."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edge_runtime.datasets import Split
from edge_runtime.errors import ModelError
from edge_runtime.model_file.store import RELEASED_MODELS
from train.checkpoints.locations import checkpoint_path, probes_path
from train.checkpoints.run import Run
from train.checkpoints.tensor_file import Arrays, read_tensors, write_tensors
from train.checkpoints.weights import assign_weights, changes_since, followed_by
from train.models.pretrained import WeightSource

if TYPE_CHECKING:
    import keras

FORMAT_VERSION = 3
# Each format only added to the one before: adapters in 2, and optional fields in 2 and 3.
_READABLE_VERSIONS = ("1", "2", "3")
_PROBES = "probes/"


@dataclass(frozen=True)
class Checkpoint:
    run: Run
    split: Split
    weights: Arrays
    data_paths: tuple[Path, ...]
    """Where the data lay during training: the default for `convert --data`."""
    probes: Arrays = field(default_factory=dict)
    """The checks of a photo of the released model that it is, or was fine-tuned from."""

    def save(self, path: Path, on_top_of: str | None = None) -> None:
        """A released model may leave out what it shares with the one that it is `on_top_of`."""
        text = {
            "format_version": str(FORMAT_VERSION),
            "run": json.dumps(asdict(self.run)),
            "split": self.split.to_json(),
            "data_path": "\n".join(map(str, self.data_paths)),
        }
        weights = self.weights
        if on_top_of:
            weights = changes_since(self.load(on_top_of).weights, weights)
            text["on_top_of"] = on_top_of
        probes = {_PROBES + name: row for name, row in self.probes.items()}
        write_tensors(path, weights | probes, text)

    @classmethod
    def load(cls, model: str | Path) -> "Checkpoint":
        path = checkpoint_path(model)
        weights, text = read_tensors(path)
        version = text.get("format_version")
        if version not in _READABLE_VERSIONS:
            cause = f"checkpoint format {version} needs a newer edge-derm"
            raise ModelError(f"{path}: {cause if version else 'not a finished checkpoint'}")
        names = [name for name in weights if name.startswith(_PROBES)]
        probes = {name.removeprefix(_PROBES): weights.pop(name) for name in names}
        if model in RELEASED_MODELS:
            probes, _ = read_tensors(probes_path(model))
        if text.get("on_top_of") in RELEASED_MODELS:
            weights = followed_by(cls.load(text["on_top_of"]).weights, weights)
        try:
            run, split = Run.from_json(text["run"]), Split.from_json(text["split"])
            data_paths = tuple(map(Path, text["data_path"].splitlines()))
            return cls(run, split, weights, data_paths, probes)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path}: the checkpoint's description is damaged") from error

    def network(self, backbones: Path | None = None) -> "keras.Model":
        from train.models import networks  # Keras takes seconds to load, and only this needs it.

        source = WeightSource(backbones, self.run.backbone_checksums)
        model = networks.build(self.run.architecture, len(self.run.labels), source, restoring=True)
        assign_weights(model, self.weights)
        return model
