"""The places where a model can run, and how to load it in each."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.engines import hardware
from edge_runtime.engines.litert import HAS_COMPILED_MODEL, RUNTIME, AnyEngine, Engine
from edge_runtime.engines.outputs import Outputs
from edge_runtime.errors import ModelError
from edge_runtime.model_file import ModelInfo, is_onnx
from edge_runtime.model_file.self_test import pattern

# Up to this size a copy of the model for each thread costs little, and beats sharing one,
# and packing its weights is quicker than checking a cache of them.
_SMALL_MODEL_BYTES = 20_000_000
_LIBRARY_SUFFIXES = {".so", ".dylib", ".dll"}
_LITERT_ACCELERATORS = ("gpu", "npu")
_ONNX_ACCELERATORS = ("tensorrt", "cuda")
_NPU_OPTIONS = ("dispatch_library_path", "compiler_plugin_path")


class DelegateError(ModelError):
    """A delegate cannot run a model here."""


class Job(NamedTuple):
    """A model file, and how to load it on whichever backend."""

    path: Path
    threads: int
    options: Mapping[str, str]
    cache: bool

    @property
    def is_large(self) -> bool:
        return self.path.stat().st_size > _SMALL_MODEL_BYTES


def runtime_for(path: Path) -> str:
    if not is_onnx(path):
        return RUNTIME
    from edge_runtime.engines.onnx_runtime import onnx_runtime

    return f"onnxruntime {onnx_runtime().__version__}"


def accelerators_for(path: Path) -> tuple[str, ...]:
    return _ONNX_ACCELERATORS if is_onnx(path) else _LITERT_ACCELERATORS


def worth_trying(path: Path) -> list[str]:
    """The accelerators that `auto` times against the CPU."""
    if is_onnx(path):
        from edge_runtime.engines.onnx_runtime import installed_backends

        return [backend for backend in installed_backends() if backend != "cpu"]
    if not HAS_COMPILED_MODEL or hardware.is_raspberry_pi():
        return []
    return [name for name in _LITERT_ACCELERATORS if hardware.signs_of(name)]


def meant_by(delegate: str, path: Path) -> tuple[str, ...]:
    """The backends that a delegate's name stands for, the best first."""
    if delegate == "cpu" or delegate in accelerators_for(path):
        return (delegate,)
    if is_onnx(path):
        if delegate == "gpu":
            return _ONNX_ACCELERATORS
        raise DelegateError(f"{delegate}: an ONNX model runs on auto, cpu, gpu, tensorrt or cuda")
    if delegate in _ONNX_ACCELERATORS:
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


def check_options(delegate: str, job: Job) -> None:
    """A library and ONNX Runtime's GPU providers judge their own options."""
    takes_none = ("auto", "cpu") if is_onnx(job.path) else ("auto", "cpu", "gpu")
    if job.options and delegate in takes_none:
        raise DelegateError(f"{delegate}: this delegate takes no options")
    if delegate == "npu" and (unknown := sorted(set(job.options) - set(_NPU_OPTIONS))):
        raise DelegateError(f"npu: no option {unknown[0]}; it takes {' and '.join(_NPU_OPTIONS)}")


def load(backend: str, job: Job, info: ModelInfo) -> tuple[AnyEngine, Outputs]:
    """An engine that has passed the file's self-test, and what it gave there."""
    try:
        with nullcontext() if backend == "cpu" else _printing_to_the_log():
            engine = _open(backend, job)
            outputs = engine.run(pattern(info.input_size))
    except (AttributeError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        if backend != "cpu":
            raise DelegateError(cause) from error
        runtime = "ONNX Runtime" if is_onnx(job.path) else "LiteRT"
        raise ModelError(f"{job.path}: {runtime} cannot run this model ({cause})") from error
    if len(outputs.probabilities) != len(info.labels):
        raise ModelError(f"{job.path}: the model's labels do not match its outputs")
    finite = all(np.isfinite(values).all() for values in outputs if values is not None)
    if not (finite and info.self_test.accepts(outputs)):
        if backend != "cpu":
            raise DelegateError("it fails the model's self-test")
        raise ModelError(f"{job.path}: the model fails its self-test on this machine")
    return engine, outputs


@contextmanager
def _printing_to_the_log() -> Iterator[None]:
    """LiteRT's GPU accelerator, among others, prints notices where `--json` prints answers."""
    standard_output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(standard_output, 1)
        os.close(standard_output)


def _open(backend: str, job: Job) -> AnyEngine:
    if is_onnx(job.path):
        from edge_runtime.engines.onnx_runtime import OnnxEngine

        return OnnxEngine(job.path, job.threads, backend, job.options, job.cache)
    if backend == "cpu":
        return _with_cached_weights(job) or Engine(job.path, job.threads)
    if backend not in _LITERT_ACCELERATORS:
        return Engine(job.path, job.threads, backend, job.options)
    if not HAS_COMPILED_MODEL:
        raise RuntimeError(f"it needs ai-edge-litert, and this machine has {RUNTIME}")
    from edge_runtime.engines.litert_compiled import CompiledEngine

    return CompiledEngine(job.path, job.threads, accelerator=backend, vendor_folders=job.options)


def _with_cached_weights(job: Job) -> AnyEngine | None:
    if not (job.cache and job.is_large and HAS_COMPILED_MODEL):
        return None
    from edge_runtime.engines.litert_compiled import CompiledEngine
    from edge_runtime.engines.weight_cache import with_packed_weights

    return with_packed_weights(job.path, partial(CompiledEngine, job.path, job.threads))
