"""What to sweep: models in each of their forms, delegates and threads."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.results import Row
from convert.quantise.recipes import FILE_SUFFIXES
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import ModelError
from edge_runtime.model_file import ModelInfo, graph_identity, read_info
from edge_runtime.model_file.store import find_model
from edge_runtime.support.parallel import usable_cores

_DEFAULT_DELEGATES = ("cpu", "gpu", "npu")
_TAKE_THREADS = ("cpu", "auto")
_MODEL_SUFFIXES = (".tflite", ".onnx")


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    info: ModelInfo

    @property
    def digest(self) -> str:
        return hashlib.sha256(graph_identity(self.path)).hexdigest()[:16]

    @property
    def is_large(self) -> bool:
        return Job(self.path, 1, {}, cache=True).is_large

    @property
    def handle(self) -> str:
        """Its name if that finds it, or else its path from here."""
        with suppress(ModelError):
            if find_model(self.info.name).absolute() == self.path:
                return self.info.name
        here = Path.cwd()
        return str(self.path.relative_to(here) if self.path.is_relative_to(here) else self.path)

    @property
    def form(self) -> str:
        forms: dict[Any, str] = FILE_SUFFIXES
        return forms.get(self.info.quantisation, self.info.quantisation)


@dataclass(frozen=True)
class Configuration:
    model: Model
    delegate: str
    delegate_options: Mapping[str, str]
    threads: int

    @property
    def arguments(self) -> dict[str, Any]:
        """For `Classifier`."""
        chosen = {key: value for key, value in vars(self).items() if key != "model"}
        return {"model": str(self.model.path), **chosen}

    def row(self) -> Row:
        model, megabytes = self.model, self.model.path.stat().st_size / 1e6
        described = (model.name, model.digest, model.form, model.handle, megabytes)
        return Row(*described, self.delegate, self.threads, has_checks=bool(model.info.checks))


def find_models(wanted: Sequence[str], forms: Sequence[str]) -> list[Model]:
    """A name means each form of it that is at hand, and a folder each model file in it."""
    models: dict[Path, Model] = {}
    for name in wanted:
        found = [_model(path.absolute()) for path in _files_of(name)]
        if not (kept := [model for model in found if not forms or model.form in forms]):
            at_hand = ", ".join(dict.fromkeys(model.form for model in found))
            raise ModelError(
                f"{name}: no {' or '.join(forms)} form at hand, only {at_hand}; "
                "`edge-derm convert` writes the others"
            )
        models |= {model.path.resolve(): model for model in kept}
    names = [model.name for model in models.values()]
    # Two trainings of one network have the same name inside.
    return [m if names.count(m.name) == 1 else replace(m, name=m.handle) for m in models.values()]


def configurations(
    models: Sequence[Model],
    delegates: Sequence[str],
    delegate_options: Mapping[str, str],
    threads: Sequence[int],
) -> list[Configuration]:
    """Threads are swept on the CPU. An accelerator gets the most, for what it hands back."""
    counts = sorted(set(threads)) or [count for count in (1, 2, 4) if count <= usable_cores()]
    return [
        Configuration(model, delegate, {} if delegate in _TAKE_THREADS else delegate_options, count)
        for model in models
        for delegate in dict.fromkeys(delegates or _DEFAULT_DELEGATES)
        for count in (counts if delegate in _TAKE_THREADS else counts[-1:])
    ]


def _files_of(name: str) -> list[Path]:
    if files := list(_forms_of(name)):
        return files
    if not Path(name).is_dir():
        return [find_model(name)]
    if files := sorted(filter(_is_shipped_form, Path(name).iterdir())):
        return files
    raise ModelError(f"{name}: the folder holds no model file; `edge-derm convert` writes them")


def _forms_of(name: str) -> Iterator[Path]:
    for ending, form in product(("", ".onnx"), FILE_SUFFIXES.values()):
        with suppress(ModelError):
            if (path := find_model(f"{name}-{form}{ending}")).is_file():
                yield path


def _is_shipped_form(path: Path) -> bool:
    """A companion serves only explanations."""
    is_hidden, is_companion = path.name.startswith("."), path.stem.endswith("-companion")
    return path.suffix in _MODEL_SUFFIXES and not (is_hidden or is_companion)


def _model(path: Path) -> Model:
    info = read_info(path)
    return Model(info.name + ".onnx" * (path.suffix == ".onnx"), path, info)
