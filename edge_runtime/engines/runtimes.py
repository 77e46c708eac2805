"""What differs between the libraries that run a model file: LiteRT and ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from edge_runtime.engines import hardware
from edge_runtime.engines.litert import HAS_COMPILED_MODEL, RUNTIME, AnyEngine, Engine
from edge_runtime.errors import DelegateError
from edge_runtime.model_file import file_format

# Up to this size a copy of the model for each thread costs little, and beats sharing one.
_SMALL_MODEL_BYTES = 20_000_000
# Below this size, packing a model's weights is as quick as checking a cache of them.
_CACHED_FROM_BYTES = 50_000_000
_LIBRARY_SUFFIXES = {".so", ".dylib", ".dll"}


class Job(NamedTuple):
    """A model file, and how to load it on whichever backend."""

    path: Path
    threads: int
    options: Mapping[str, str]
    cache: bool

    @property
    def is_large(self) -> bool:
        return self.path.stat().st_size > _SMALL_MODEL_BYTES

    @property
    def runtime(self) -> Runtime:
        return _RUNTIMES[file_format(self.path)]


class Runtime(NamedTuple):
    name: str
    version: Callable[[], str]
    accelerators: tuple[str, ...]
    without_options: tuple[str, ...]
    """A library and ONNX Runtime's GPU providers judge their own options."""
    worth_trying: Callable[[], list[str]]
    """The accelerators that `auto` times against the CPU."""
    other_delegate: Callable[[str], tuple[str, ...]]
    """The backends, the best first, for a name that is neither `cpu` nor an accelerator."""
    open: Callable[[str, Job], AnyEngine]
    copy_for_a_thread: Callable[[Path], AnyEngine] | None = None


def _litert_worth_trying() -> list[str]:
    if not HAS_COMPILED_MODEL or hardware.is_raspberry_pi():
        return []
    return [name for name in _LITERT.accelerators if hardware.signs_of(name)]


def _litert_library(delegate: str) -> tuple[str, ...]:
    if delegate in _ONNX.accelerators:
        raise DelegateError(f"{delegate}: needs a model from `edge-derm convert --format onnx`")
    if os.path.isfile(delegate):
        return (os.path.abspath(delegate),)
    if os.path.dirname(delegate):
        raise DelegateError(f"{delegate}: no such delegate library")
    if _LIBRARY_SUFFIXES.intersection(Path(delegate).suffixes):
        return (delegate,)  # The system's loader looks for it.
    raise DelegateError(
        f"{delegate}: no such delegate; give auto, cpu, gpu, npu or the path of a library"
    )


def _open_litert(backend: str, job: Job) -> AnyEngine:
    if backend == "cpu":
        return _with_cached_weights(job) or Engine(job.path, job.threads)
    if backend not in _LITERT.accelerators:
        return Engine(job.path, job.threads, backend, job.options)
    if not HAS_COMPILED_MODEL:
        raise RuntimeError(f"it needs ai-edge-litert, and this machine has {RUNTIME}")
    from edge_runtime.engines.litert_compiled import CompiledEngine

    return CompiledEngine(job.path, job.threads, accelerator=backend, vendor_folders=job.options)


def _with_cached_weights(job: Job) -> AnyEngine | None:
    if not (job.cache and HAS_COMPILED_MODEL and job.path.stat().st_size > _CACHED_FROM_BYTES):
        return None
    from edge_runtime.engines.litert_compiled import CompiledEngine
    from edge_runtime.engines.weight_cache import with_packed_weights

    return with_packed_weights(job.path, partial(CompiledEngine, job.path, job.threads))


def _onnx() -> ModuleType:
    from edge_runtime.engines import onnx_runtime  # A .tflite file does without it.

    return onnx_runtime


def _onnx_gpu(delegate: str) -> tuple[str, ...]:
    if delegate != "gpu":
        raise DelegateError(f"{delegate}: an ONNX model runs on auto, cpu, gpu, tensorrt or cuda")
    return _ONNX.accelerators


_LITERT = Runtime(
    name="LiteRT",
    version=lambda: RUNTIME,
    accelerators=("gpu", "npu"),
    without_options=("auto", "cpu", "gpu"),
    worth_trying=_litert_worth_trying,
    other_delegate=_litert_library,
    open=_open_litert,
    copy_for_a_thread=partial(Engine, threads=1),
)
_ONNX = Runtime(
    name="ONNX Runtime",
    version=lambda: f"onnxruntime {_onnx().onnx_runtime().__version__}",
    accelerators=("tensorrt", "cuda"),
    without_options=("auto", "cpu"),
    worth_trying=lambda: [each for each in _onnx().installed_backends() if each != "cpu"],
    other_delegate=_onnx_gpu,
    open=lambda backend, job: _onnx().OnnxEngine(
        job.path, job.threads, backend, job.options, job.cache
    ),
)
_RUNTIMES = {"tflite": _LITERT, "onnx": _ONNX}
