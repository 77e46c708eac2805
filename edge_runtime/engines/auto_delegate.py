"""`--delegate auto`: time each backend once, and remember the fastest."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from edge_runtime.engines import hardware
from edge_runtime.engines.backends import load
from edge_runtime.engines.litert import AnyEngine
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import DelegateError
from edge_runtime.model_file import ModelInfo, graph_identity
from edge_runtime.model_file.store import cache_key, user_folder
from edge_runtime.support.files import write_atomically

if TYPE_CHECKING:
    from edge_runtime.engines.trial import Trial

# An accelerator starts more slowly than the CPU, so a near tie is not worth having.
_MOST_OF_CPU_TIME = 0.9


class Choice:
    """The remembered backend for one model on one machine."""

    def __init__(self, job: Job) -> None:
        self.rivals = job.runtime.worth_trying()
        self._job = job

    def can_be_kept(self) -> bool:
        folder = user_folder() / "delegates"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)

    def recall(self) -> str | None:
        with suppress(OSError, ValueError):
            if (backend := self._file().read_text()) in ("cpu", *self.rivals):
                return backend
        return None

    def keep(self, backend: str) -> None:
        with suppress(OSError):
            write_atomically(self._file(), backend.encode())

    def forget(self) -> None:
        with suppress(OSError):
            self._file().unlink()

    def _file(self) -> Path:
        path, threads = self._job.path, self._job.threads
        machine = (hardware.processor(), hardware.signs_of("gpu"), hardware.signs_of("npu"))
        key = cache_key(
            graph_identity(path), self._job.runtime.version(), threads, self.rivals, machine
        )
        return user_folder() / "delegates" / key


def fastest(trials: Sequence[Trial]) -> str:
    def cost(trial: Trial) -> float:
        return trial.milliseconds * (_MOST_OF_CPU_TIME if trial.backend == "cpu" else 1)

    passed = [trial for trial in trials if trial.failure is None]
    return min(passed, key=cost).backend if passed else "cpu"


def load_fastest(job: Job, info: ModelInfo) -> tuple[str, AnyEngine]:
    choice = Choice(job)
    # Timing takes seconds, which is too much to spend again at every start.
    if choice.rivals and job.cache and choice.can_be_kept():
        backend = choice.recall() or _choose(job, choice)
        if backend != "cpu":
            choice.forget()  # Should a changed driver crash now, the next start probes it again.
            with suppress(DelegateError):
                engine, _ = load(backend, job, info)
                choice.keep(backend)
                return backend, engine
    return "cpu", load("cpu", job, info)[0]


def _choose(job: Job, choice: Choice) -> str:
    from edge_runtime.engines.trial import probe

    trials = [probe(backend, job, timed=True) for backend in choice.rivals]
    if any(trial.failure is None for trial in trials):
        trials.append(probe("cpu", job, timed=True))
    choice.keep(backend := fastest(trials))
    return backend
