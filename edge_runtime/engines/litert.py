"""Run a graph on LiteRT's interpreter: on XNNPACK, or on a delegate library."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from edge_runtime.engines.outputs import Outputs
from edge_runtime.engines.partitions import delegation_in
from edge_runtime.errors import ModelError

with warnings.catch_warnings():
    # JetPack 6 users cannot leave Python 3.10, and pip picks a LiteRT release that supports it.
    warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
    try:
        import ai_edge_litert as runtime
        from ai_edge_litert.interpreter import Interpreter, load_delegate
    except ImportError as missing:
        try:  # Termux packages only LiteRT's predecessor.
            import tflite_runtime as runtime
            from tflite_runtime.interpreter import Interpreter, load_delegate
        except ImportError:  # Told when a model is loaded, so that `doctor` still runs.
            runtime, _why_missing = None, missing

if TYPE_CHECKING:
    from edge_runtime.photo import Pixels

RUNTIME = f"{runtime.__name__} {runtime.__version__}" if runtime else "no LiteRT"
HAS_COMPILED_MODEL = RUNTIME.startswith("ai_edge_litert")
"""Whether the runtime has the newer interface, which the GPU, the NPU and the weight cache need."""


class AnyEngine(Protocol):
    """One loaded graph. Threads may share it."""

    whole_graph: bool
    """Whether the backend took every operator, and left none to the CPU."""

    def run(self, pixels: Pixels) -> Outputs: ...


class Engine:
    def __init__(
        self,
        graph: Path | bytes,
        threads: int,
        library: str | None = None,
        library_options: Mapping[str, str] | None = None,
    ) -> None:
        if runtime is None:
            raise ModelError(
                f"LiteRT does not load ({_why_missing}); run `pip install ai-edge-litert`, "
                "or in Termux `pkg install python-tflite-runtime`"
            )
        source = {"model_path": str(graph)} if isinstance(graph, Path) else {"model_content": graph}
        delegates = [load_delegate(library, library_options)] if library else None
        self._interpreter = Interpreter(
            **source, num_threads=threads, experimental_delegates=delegates
        )
        if _is_before((2, 20)) and _has_dense_scales_by_channel(self._interpreter):
            raise RuntimeError(
                f"{RUNTIME} computes its int8 dense layers wrongly; "
                "use 2.20 or later, or a file from `edge-derm convert --quantize fp16`"
            )
        self.whole_graph = True
        if library:  # Counted now, since allocating hands what is left to XNNPACK.
            delegation = delegation_in(self._interpreter)
            if not delegation.partitions:
                raise RuntimeError("it takes none of the model's operators")
            self.whole_graph = not delegation.left_out
        self._interpreter.allocate_tensors()
        (signature,) = self._interpreter._get_full_signature_list().values()
        self._input = signature["inputs"]["image"]
        self.input_side = int(self._interpreter.get_input_details()[0]["shape"][1])
        self._outputs = signature["outputs"]
        self._turn = threading.Lock()

    def run(self, pixels: Pixels) -> Outputs:
        with self._turn:
            self._interpreter.set_tensor(self._input, pixels[None])
            self._interpreter.invoke()
            read = self._interpreter.get_tensor
            return Outputs(**{name: read(index)[0] for name, index in self._outputs.items()})


def _is_before(tflite_version: tuple[int, int]) -> bool:
    if HAS_COMPILED_MODEL:
        return False
    return tuple(map(int, runtime.__version__.split(".")[:2])) < tflite_version


def _has_dense_scales_by_channel(interpreter: Any) -> bool:
    """FM6's ViT has them. On 2.14 that branch gives noise, and the self-test still passes."""
    details = interpreter.get_tensor_details()
    scales = {tensor["index"]: tensor["quantization_parameters"]["scales"] for tensor in details}
    dense = (o for o in interpreter._get_ops_details() if o["op_name"] == "FULLY_CONNECTED")
    return any(len(scales[operator["inputs"][1]]) > 1 for operator in dense)
