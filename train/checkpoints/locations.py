"""Where checkpoints lie."""

from pathlib import Path

from edge_runtime.errors import ModelError
from edge_runtime.model_file.store import RELEASED_MODELS

CHECKPOINT_FILE = "checkpoint.safetensors"
RELEASED_FOLDER = Path(__file__).parents[1] / "released"


def probes_path(released: str | Path) -> Path:
    """Apart from the weights, since a new conversion changes the probes alone."""
    return RELEASED_FOLDER / f"{released}-probes.safetensors"


def fold_folder(run: Path, number: int) -> Path:
    return run / f"fold-{number}"


def checkpoint_path(model: str | Path) -> Path:
    """The file for a released model's name, a training folder or a checkpoint file."""
    if model in RELEASED_MODELS:
        return RELEASED_FOLDER / f"{model}.safetensors"
    path = Path(model) / CHECKPOINT_FILE if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise ModelError(
            f"{path}: no such checkpoint; give the folder of a finished training run, "
            f"or one of {', '.join(RELEASED_MODELS)}"
        )
    return path
