"""The float file that `convert` writes beside a quantised one, for exact maps."""

import re
from pathlib import Path

from edge_runtime.classifier import Classifier
from edge_runtime.errors import ModelError
from edge_runtime.model_file import ModelInfo
from edge_runtime.model_file.store import PACKAGED_FOLDER, user_folder

_FORM = re.compile(r"-(int8|integer|dynamic|fp16|float)$")


def companion_path(model: Path) -> Path:
    """All the forms of a model share it."""
    return model.with_name(f"{_FORM.sub('', model.stem)}-companion.tflite")


def needs_companion(info: ModelInfo, path: Path) -> bool:
    """Most float models are their own."""
    is_float = info.quantisation == "none" or path.suffix == ".onnx"
    return info.has_maps and (info.maps_from_companion or not is_float)


def open_companion(classifier: Classifier) -> Classifier:
    if not needs_companion(classifier.info, classifier.path):
        return classifier
    path, advice = companion_path(classifier.path), "`edge-derm convert` writes the two together"
    if classifier.path.parent == PACKAGED_FOLDER and not path.is_file():
        command = f"edge-derm convert {_FORM.sub('', classifier.path.stem)}"
        path, advice = (
            user_folder() / path.name,
            f"it is too large to ship, so run `{command}` once",
        )
    if not path.is_file():
        raise ModelError(f"{path}: no such companion; {advice}")
    companion = Classifier(path, threads=classifier.threads, delegate="cpu", cache=False)
    if companion.info.trained_from != classifier.info.trained_from:
        raise ModelError(f"{path}: comes from other weights than {classifier.path.name}; {advice}")
    return companion
