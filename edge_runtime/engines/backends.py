"""Load a model on a backend, and see that it computes rightly there."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from edge_runtime.engines.litert import AnyEngine
from edge_runtime.engines.outputs import Outputs
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import DelegateError, ModelError
from edge_runtime.model_file import ModelInfo
from edge_runtime.model_file.self_test import pattern

_NPU_OPTIONS = ("dispatch_library_path", "compiler_plugin_path")


def meant_by(delegate: str, job: Job) -> tuple[str, ...]:
    """The backends that a delegate's name stands for, the best first."""
    if delegate == "cpu" or delegate in job.runtime.accelerators:
        return (delegate,)
    return job.runtime.other_delegate(delegate)


def check_options(delegate: str, job: Job) -> None:
    if job.options and delegate in job.runtime.without_options:
        raise DelegateError(f"{delegate}: this delegate takes no options")
    if delegate == "npu" and (unknown := sorted(set(job.options) - set(_NPU_OPTIONS))):
        raise DelegateError(f"npu: no option {unknown[0]}; it takes {' and '.join(_NPU_OPTIONS)}")


def load(backend: str, job: Job, info: ModelInfo) -> tuple[AnyEngine, Outputs]:
    """An engine that has passed the file's self-test, and what it gave there."""
    try:
        with nullcontext() if backend == "cpu" else _printing_to_the_log():
            engine = job.runtime.open(backend, job)
            outputs = engine.run(pattern(info.input_size))
    except (AttributeError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        if backend != "cpu":
            raise DelegateError(cause) from error
        runtime = job.runtime.name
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
