"""Run a graph on LiteRT, which hands it to XNNPACK on the CPU."""

from __future__ import annotations

import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

with warnings.catch_warnings():
    # JetPack 6 users cannot leave Python 3.10, and pip picks a LiteRT release that supports it.
    warnings.filterwarnings("ignore", "ai-edge-litert support for Python", FutureWarning)
    from ai_edge_litert.interpreter import Interpreter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from edge_runtime.photo import Pixels


class Outputs(NamedTuple):
    probabilities: NDArray[np.float32]
    class_maps: NDArray[np.float32]
    """Rows x columns x classes; Grad-CAM before its ReLU."""
    features: NDArray[np.float32]


class Engine:
    """One loaded graph. Threads may share it, and take turns."""

    def __init__(self, graph: Path | bytes, threads: int) -> None:
        if isinstance(graph, Path):
            self._interpreter = Interpreter(model_path=str(graph), num_threads=threads)
        else:
            self._interpreter = Interpreter(model_content=graph, num_threads=threads)
        self._interpreter.allocate_tensors()
        (signature,) = self._interpreter._get_full_signature_list().values()
        self._input = signature["inputs"]["image"]
        self._outputs = [signature["outputs"][name] for name in Outputs._fields]
        self._turn = threading.Lock()

    def run(self, pixels: Pixels) -> Outputs:
        with self._turn:
            self._interpreter.set_tensor(self._input, pixels[None])
            self._interpreter.invoke()
            return Outputs(*(self._interpreter.get_tensor(index)[0] for index in self._outputs))
