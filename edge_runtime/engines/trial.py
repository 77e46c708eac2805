"""Try a backend in a process of its own, where a crash or a hang harms nothing."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.engines.backends import load
from edge_runtime.engines.onnx_runtime import must_build_engine
from edge_runtime.engines.runtimes import Job
from edge_runtime.errors import DelegateError, ModelError
from edge_runtime.model_file import read_info
from edge_runtime.model_file.self_test import pattern
from edge_runtime.support.progress import note

# With the parent's import path, and not the current folder, which may hold anything.
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as probe; probe.answer()"
_SECONDS_ALLOWED, _SECONDS_PER_MEGABYTE = 60, 5
_TENSORRT_BUILD_SECONDS = 3600
_TIMED_RUNS, _TIMED_SECONDS = 20, 0.5
# Stricter than the self-test, which must allow for integer-only files. On a GPU, rounding moves
# FM6's outputs by 0.01, and a fault in one of its three branches has moved them by 0.39.
_MOST_GAP = 0.15
# The runtimes raise little more than a line number, and write the cause to their log.
_LOGGED_CAUSE = re.compile(
    r"(Couldn't load Vulkan: .*|No adapters found|Could not load shared library.*"
    r"|No compiler plugin found|Failed to load library .*|CUDA failure \d+: [^;]*)"
)
_SOURCE_LOCATION = re.compile(r"ERROR: \[[^]]*\]|└|\S+\.cc:\d+ [^()]*\([^()]*\)")


class Trial(NamedTuple):
    backend: str
    failure: str | None = None
    whole_graph: bool = False
    milliseconds: float = float("inf")


def probe(backend: str, job: Job, timed: bool = False) -> Trial:
    request = [backend, timed, str(job.path), job.threads, dict(job.options), job.cache]
    limit = _SECONDS_ALLOWED + _SECONDS_PER_MEGABYTE * job.path.stat().st_size / 1e6
    if backend == "tensorrt":
        limit += _TENSORRT_BUILD_SECONDS
        if must_build_engine(job.path):
            note("Building the TensorRT engine, which can take minutes")
    try:
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, *map(str, sys.path)],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=limit,
        )
    except subprocess.TimeoutExpired:
        return Trial(backend, f"it gave no answer in {limit:.0f} s")
    except OSError as error:
        return Trial(backend, f"no process could be started to try it in ({error.strerror})")
    log = child.stderr.decode(errors="replace")
    if os.environ.get("EDGE_DERM_VERBOSE"):
        sys.stderr.write(log)
    if child.returncode < 0:
        return Trial(backend, f"it crashed ({signal.strsignal(-child.returncode)})")
    if child.returncode or not child.stdout:
        last_words = "".join(f": {line}" for line in log.strip().splitlines()[-1:])
        return Trial(backend, f"it ended the process with status {child.returncode}{last_words}")
    trial = Trial(*json.loads(child.stdout.splitlines()[-1]))
    if trial.failure is None:
        return trial
    return trial._replace(failure=_explained(backend, trial.failure, log))


def answer() -> None:
    """The child's side of `probe`."""
    backend, timed, path, *settings = json.load(sys.stdin)
    with os.fdopen(os.dup(1), "w") as reply:
        os.dup2(2, 1)  # What a delegate prints joins the log.
        try:
            trial = _attempt(backend, Job(Path(path), *settings), timed)
        except ModelError as error:
            trial = Trial(backend, str(error))
        print("\n" + json.dumps(trial), file=reply)


def _attempt(backend: str, job: Job, timed: bool) -> Trial:
    info = read_info(job.path)
    on_cpu = None if backend == "cpu" else load("cpu", job._replace(options={}), info)[1]
    engine, outputs = load(backend, job, info)
    if on_cpu is not None:
        gap = max(
            _gap(outputs.class_maps, on_cpu.class_maps), _gap(outputs.features, on_cpu.features)
        )
        # LiteRT and ONNX Runtime quietly give the CPU what an accelerator does not take, even when
        # that is everything. Only the CPU repeats the CPU's rounding to the last bit.
        if gap == 0 and backend in job.runtime.accelerators:
            raise DelegateError("it leaves the whole network to the CPU")
        if gap > _MOST_GAP and info.quantisation != "integer":
            raise DelegateError(f"it computes wrongly: its outputs are {gap:.0%} from the CPU's")
    pixels, seconds = pattern(info.input_size), list[float]()
    while timed and len(seconds) < _TIMED_RUNS and sum(seconds) < _TIMED_SECONDS:
        started = perf_counter()
        engine.run(pixels)
        seconds.append(perf_counter() - started)
    return Trial(backend, None, engine.whole_graph, 1000 * min(seconds, default=float("inf")))


def _gap(found: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def _explained(backend: str, failure: str, log: str) -> str:
    causes = dict.fromkeys(cause.strip(" .") for cause in _LOGGED_CAUSE.findall(log))
    # LiteRT looks for an NPU's plugin whatever it is asked to run on.
    relevant = [cause for cause in causes if backend == "npu" or "plugin" not in cause.lower()]
    parts = [" ".join(_SOURCE_LOCATION.sub("", failure).split()).rstrip("."), *relevant]
    return "; ".join(filter(None, parts)) or "it did not start; EDGE_DERM_VERBOSE=1 shows its log"
