"""Find a model file by name."""

import os
import sys
from pathlib import Path

from edge_runtime.errors import ModelError

ACCURATE_MODEL, QUICK_MODEL = PACKAGED_MODELS = ("plus", "lite")
REBUILT_MODELS = ("fm6", "fm6-fast")
"""Too large for the package, so `convert` rebuilds them into the user's folder."""
RELEASED_MODELS = (*PACKAGED_MODELS, *REBUILT_MODELS)
PACKAGED_FOLDER = Path(__file__).parents[1] / "models"
# An offline bundle installs its models here, with a link to the one that it was made for.
_BUNDLED_FOLDER = Path(sys.prefix, "models")
_BUNDLES_CHOICE = _BUNDLED_FOLDER / "default"
DEFAULT_MODEL = str(_BUNDLES_CHOICE.resolve()) if _BUNDLES_CHOICE.is_symlink() else ACCURATE_MODEL


def user_folder() -> Path:
    """Where `convert` keeps the released models that it rebuilds."""
    if home := os.environ.get("EDGE_DERM_HOME"):
        return Path(home)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "edge-derm"


def cache_key(*parts: object) -> str:
    """A file name in the store for whatever depends on `parts`."""
    import hashlib  # Slow, and a small model on the CPU caches nothing.

    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def find_model(model: str | os.PathLike[str]) -> Path:
    """The file for a path, or for a name such as `plus`, `fm6` or `fm6-fp16`."""
    path = Path(model)
    if not isinstance(model, str) or path.suffix in (".tflite", ".onnx") or path.name != model:
        return path
    # The package comes first, so that no stray file can stand in for the default model.
    for folder in (PACKAGED_FOLDER, Path(), user_folder(), _BUNDLED_FOLDER):
        for name in (f"{model}-int8.tflite", f"{model}.tflite", f"{model}.onnx"):
            if (folder / name).is_file():
                return folder / name
    if path.is_file():
        return path
    if model in REBUILT_MODELS:
        command = f"edge-derm convert {model} --quantize int8"
        raise ModelError(f"{model}: not built yet; run `{command}` once")
    names = ", ".join(RELEASED_MODELS)
    raise ModelError(f"{model}: no such model; give {names} or the path of a model file")
