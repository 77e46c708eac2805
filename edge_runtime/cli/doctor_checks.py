"""What `edge-derm doctor` finds out about this machine, and what would fix each gap."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Literal, NamedTuple

from edge_runtime import __version__
from edge_runtime.engines import hardware
from edge_runtime.engines.auto_delegate import Choice, fastest
from edge_runtime.engines.backends import meant_by
from edge_runtime.engines.litert import HAS_COMPILED_MODEL, RUNTIME
from edge_runtime.engines.onnx_runtime import installed_backends, onnx_runtime
from edge_runtime.engines.runtimes import Job
from edge_runtime.engines.trial import Trial, probe
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file import read_info
from edge_runtime.model_file.store import user_folder
from edge_runtime.photo import camera

# The instructions that XNNPACK's kernels gain from, as Linux names them.
_FEATURES = (
    *("avx2", "fma", "f16c", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8"),
    *("neon", "asimd", "asimdhp", "asimddp", "i8mm", "sve", "sme"),
)
_JETSON_GUIDE = "install the onnxruntime-gpu that was built for your JetPack (docs/jetson.md)"
_DELEGATE_FIXES = {
    "cpu": "reinstall edge-derm, or convert the model again",
    "gpu": "install libvulkan1 and your GPU's Vulkan driver, and join the render group",
    "npu": "install the LiteRT libraries of the NPU's maker (docs/delegates.md)",
    "tensorrt": _JETSON_GUIDE,
    "cuda": _JETSON_GUIDE,
}


class Finding(NamedTuple):
    subject: str
    state: Literal["ok", "missing", "failed"]
    """What is `missing` is optional. What has `failed` stops `infer`."""
    detail: str
    fix: str | None = None


def machine() -> Iterator[Finding]:
    system = f"{platform.system()} {platform.release()}"
    yield Finding("board", "ok", f"{hardware.board() or 'unnamed'}; {system}")
    lines = [line.partition(":") for line in hardware.processor()]
    names = [value.strip() for key, _, value in lines if key.startswith("model name")]
    yield Finding("cpu", "ok", ", ".join([*names, platform.machine(), f"{os.cpu_count()} cores"]))
    words = {word for _, _, value in lines for word in value.split()}
    yield Finding("cpu features", "ok", " ".join(f for f in _FEATURES if f in words) or "unknown")
    python = f"Python {platform.python_version()} ({sys.executable})"
    yield Finding("runtime", "ok", f"edge-derm {__version__}, {RUNTIME}, {python}")
    if find_spec("onnxruntime") or "Jetson" in (hardware.board() or ""):
        yield _onnx()


def cameras() -> Iterator[Finding]:
    found = camera.usb_cameras()
    for number, name in found.items():
        if os.access(f"/dev/video{number}", os.R_OK | os.W_OK):
            yield Finding("camera", "ok", f"--camera {number}: {name}")
        else:
            fix = "run `sudo usermod -aG video $USER`, and log in again"
            yield Finding("camera", "missing", f"{name}: permission denied", fix)
    if not found:
        yield Finding("camera", "missing", "no USB camera found", "plug one in, to use --camera N")
    try:
        yield Finding("opencv", "ok", camera.opencv().__version__)
    except EdgeDermError as error:
        yield _from_error("opencv", error)
    if hardware.is_raspberry_pi():
        yield _pi_camera()


def model(job: Job, delegate: str | None) -> Iterator[Finding]:
    """Run the self-test on every backend. `auto` takes up the result."""
    name, choice = read_info(job.path).name, Choice(job)
    yield Finding("model", "ok", f"{name} ({job.path})")
    named = meant_by(delegate, job) if delegate not in (None, "auto") else ()
    trials = []
    for backend in dict.fromkeys(("cpu", *job.runtime.accelerators, *named)):
        options = job.options if backend in named else {}
        trials.append(probe(backend, job._replace(options=options), timed=True))
        yield _from_trial(trials[-1], needed=backend == "cpu" or (backend,) == named)
    if choice.can_be_kept():
        chosen = fastest([trial for trial in trials if trial.backend in ("cpu", *choice.rivals)])
        choice.keep(chosen)
        yield Finding("model store", "ok", str(user_folder()))
    else:
        chosen, fix = "cpu", "set EDGE_DERM_HOME to a folder of yours, for caches and for `auto`"
        yield Finding("model store", "missing", f"{user_folder()} cannot be written", fix)
    yield Finding("auto", "ok", f"takes {chosen}")


def _from_trial(trial: Trial, needed: bool) -> Finding:
    subject = f"delegate {os.path.basename(trial.backend)}"
    if trial.failure is None:
        share = "the whole graph" if trial.whole_graph else "part of the graph"
        detail = f"passes the self-test; takes {share}; {trial.milliseconds:.1f} ms a photo"
        return Finding(subject, "ok", detail)
    fix = _DELEGATE_FIXES.get(trial.backend, f"check its options, and that it suits {RUNTIME}")
    if trial.backend in ("gpu", "npu"):
        if hardware.is_raspberry_pi() or not HAS_COMPILED_MODEL:
            fix = "none is needed: the CPU is the delegate to use here"
        elif not hardware.signs_of(trial.backend):
            fix = f"this machine shows no {trial.backend.upper()}; if it has one, {fix}"
    return Finding(subject, "failed" if needed else "missing", trial.failure, fix)


def _onnx() -> Finding:
    try:
        backends = installed_backends()
    except EdgeDermError as error:
        return _from_error("onnx runtime", error)
    detail = f"{onnx_runtime().__version__}, built for {', '.join(backends)}"
    if backends == ["cpu"] and "Jetson" in (hardware.board() or ""):
        return Finding("onnx runtime", "missing", detail, _JETSON_GUIDE)
    return Finding("onnx runtime", "ok", detail)


def _pi_camera() -> Finding:
    try:
        name = camera.pi_camera_model()
    except (EdgeDermError, RuntimeError) as error:
        return _from_error("pi camera", error)
    return Finding("pi camera", "ok", f"--camera {camera.PI_CAMERA}: {name}")


def _from_error(subject: str, error: Exception) -> Finding:
    """Our errors give the cause, and after a semicolon the cure."""
    detail, _, fix = str(error).partition("; ")
    return Finding(subject, "missing", detail, fix or None)
