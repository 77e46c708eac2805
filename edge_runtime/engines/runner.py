"""Choose where a model runs, and check that it computes rightly there."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_runtime.engines.auto_delegate import load_fastest
from edge_runtime.engines.backends import check_options, load, meant_by
from edge_runtime.engines.litert import AnyEngine
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import DelegateError
from edge_runtime.model_file import ModelInfo

if TYPE_CHECKING:
    from edge_runtime.engines.outputs import Outputs
    from edge_runtime.photo import Pixels

_MOST_SHARING = 4


class Runner:
    def __init__(
        self,
        path: Path,
        info: ModelInfo,
        threads: int,
        delegate: str,
        delegate_options: Mapping[str, str],
        cache: bool,
    ) -> None:
        job = self._job = Job(path, threads, delegate_options, cache)
        check_options(delegate, job)
        if delegate == "auto":
            backend, engine = load_fastest(job, info)
        elif delegate == "cpu":
            backend, engine = "cpu", load("cpu", job, info)[0]
        else:
            backend, engine = _load_named(delegate, job, info)
        self.backend = os.path.basename(backend)
        """`cpu`, `gpu`, `npu`, `tensorrt`, `cuda`, or a delegate library's file name."""
        self.whole_graph = engine.whole_graph
        """Whether the backend took every operator, and left none to the CPU."""
        self.engine: AnyEngine = engine if backend == "cpu" else _Watched(engine, self.backend)
        self.is_large = job.is_large
        copies_pay = backend == "cpu" and threads > 1 and not self.is_large
        self._copy = job.runtime.copy_for_a_thread if copies_pay else None
        self.batch_threads = threads if self._copy else min(threads, _MOST_SHARING)
        """How many photos are worth having in hand at once."""

    def engines_for_batch(self) -> Callable[[], AnyEngine]:
        """A function that gives the calling thread its engine."""
        if not (copy := self._copy):
            return lambda: self.engine
        own = threading.local()

        def engine() -> AnyEngine:
            if not hasattr(own, "engine"):
                own.engine = copy(self._job.path)
            return own.engine

        return engine


class _Watched:
    """An accelerator can fail after its self-test: it overflows on one photo, or is unplugged."""

    def __init__(self, engine: AnyEngine, backend: str) -> None:
        self._engine, self._backend, self.whole_graph = engine, backend, engine.whole_graph

    def run(self, pixels: Pixels) -> Outputs:
        try:
            outputs = self._engine.run(pixels)
            if not np.isfinite(outputs.probabilities).all():
                raise RuntimeError("its probabilities are not numbers")
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise DelegateError(f"{self._backend}: failed ({cause}); use --delegate cpu") from error
        return outputs


def _load_named(delegate: str, job: Job, info: ModelInfo) -> tuple[str, AnyEngine]:
    from edge_runtime.engines.trial import probe  # Slow, and the CPU does without it.

    backends, failures = meant_by(delegate, job), []
    for backend in backends:
        if (failure := probe(backend, job).failure) is None:
            try:
                return backend, load(backend, job, info)[0]
            except DelegateError as error:
                failure = str(error)
        failures.append(f"{backend}: {failure}" if len(backends) > 1 else failure)
    raise DelegateError(f"{delegate}: cannot run {job.path.name}: {'; '.join(failures)}")
