"""Run an ONNX model file on ONNX Runtime: on TensorRT, CUDA or the CPU."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge_runtime.engines.outputs import Outputs
from edge_runtime.errors import ModelError
from edge_runtime.model_file import graph_identity
from edge_runtime.model_file.store import cache_key, user_folder
from edge_runtime.support.extras import how_to_install

if TYPE_CHECKING:
    from edge_runtime.photo import Pixels

PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "cpu": "CPUExecutionProvider",
}


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports its use over the network.
    if loaded := sys.modules.get("onnxruntime"):
        return loaded
    try:
        with redirect_stderr(printed := StringIO()):  # NumPy prints a mismatch with a traceback.
            import onnxruntime
    except ImportError as error:
        if "NumPy 1.x" in printed.getvalue():
            raise ModelError(
                "this ONNX Runtime is built for NumPy 1, and NumPy 2 is installed, as OpenCV 4.12 "
                f"and later demand; {how_to_install('jetson')}"
            ) from error
        raise ModelError(
            f"an .onnx model needs ONNX Runtime ({error}); on a Jetson see docs/jetson.md, "
            f"and elsewhere, {how_to_install('onnx')}"
        ) from error
    return onnxruntime


def installed_backends() -> list[str]:
    built_in = onnx_runtime().get_available_providers()
    return [backend for backend, provider in PROVIDERS.items() if provider in built_in]


def must_build_engine(graph: Path) -> bool:
    if "tensorrt" not in installed_backends():
        return False
    return not ((folder := _engine_folder(graph)) and any(folder.iterdir()))


class OnnxEngine:
    def __init__(
        self, graph: Path, threads: int, backend: str, options: Mapping[str, str], cache: bool
    ) -> None:
        if backend not in installed_backends():
            raise RuntimeError(
                f"this build of ONNX Runtime has no {PROVIDERS[backend]}; see docs/jetson.md"
            )
        self._graph, self._threads, self._provider = graph, threads, PROVIDERS[backend]
        self.whole_graph = True
        if backend == "cpu":
            self._session = self._open(options, alone=False)
        elif backend == "tensorrt" and cache and (folder := _engine_folder(graph)):
            self._session = self._open_cached(folder, options)
        else:
            self._session = self._open_accelerated(options)
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, pixels: Pixels) -> Outputs:
        try:
            values = self._session.run(self._outputs, {"image": pixels[None]})
        except Exception as error:  # Its errors share no base class.
            raise RuntimeError(error) from error
        return Outputs(**{n: value[0] for n, value in zip(self._outputs, values, strict=True)})

    def _open_cached(self, folder: Path, options: Mapping[str, str]) -> Any:
        # No trt_fp16_enable: without it TensorRT 10 keeps to the file's own types, and with it
        # the parts that must stay float32 could overflow.
        cached = {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
        was_filled = any(folder.iterdir())
        try:
            return self._open_accelerated({**cached, **options})
        except RuntimeError:
            if not was_filled:
                raise
        # An engine that was cut short, or built by another TensorRT, stops the load.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        return self._open_accelerated({**cached, **options})

    def _open_accelerated(self, options: Mapping[str, str]) -> Any:
        with suppress(RuntimeError):
            return self._open(options, alone=True)
        session = self._open(options, alone=False)
        self.whole_graph = False
        return session

    def _open(self, options: Mapping[str, str], alone: bool) -> Any:
        runtime = onnx_runtime()
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = self._threads
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(alone)))
        providers = [(self._provider, dict(options))]
        try:
            session = runtime.InferenceSession(
                str(self._graph), settings, providers, enable_fallback=False
            )
        except Exception as error:
            raise RuntimeError(error) from error
        session.disable_fallback()
        # A provider whose libraries are missing is dropped with only a line in the log.
        if session.get_providers()[0] != self._provider:
            raise RuntimeError(f"ONNX Runtime could not start its {self._provider}")
        return session


def _engine_folder(graph: Path) -> Path | None:
    """ONNX Runtime does not notice new weights under an old name, so each model has its own."""
    key = cache_key(graph_identity(graph), onnx_runtime().__version__)
    folder = user_folder() / "tensorrt" / key
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
