"""Run a graph on LiteRT's `CompiledModel`: on a GPU, an NPU, or XNNPACK with cached weights."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import CpuOptions, GpuOptions, Options

from edge_runtime.engines.outputs import Outputs

if TYPE_CHECKING:
    from edge_runtime.photo import Pixels


class CompiledEngine:
    def __init__(
        self,
        graph: Path,
        threads: int,
        packed_weights: Path | None = None,
        accelerator: str = "cpu",
        vendor_folders: Mapping[str, str] | None = None,
    ) -> None:
        options = Options(
            hardware_accelerators=HardwareAccelerator[accelerator.upper()]
            | HardwareAccelerator.CPU,
            cpu_options=CpuOptions(threads, xnnpack_weight_cache_path=str(packed_weights or "")),
            # Left alone, a GPU may compute in float16, which no gate has checked.
            gpu_options=GpuOptions(enforce_f32=True) if accelerator == "gpu" else None,
        )
        environment = Environment.create(**vendor_folders) if vendor_folders else None
        self._model = CompiledModel.from_file(str(graph), environment=environment, options=options)
        self.whole_graph = accelerator == "cpu" or self._model.is_fully_accelerated()
        ((self._signature, names),) = self._model.get_signature_list().items()
        self._input = self._model.create_input_buffer_by_name(self._signature, "image")
        self._outputs = {
            name: self._model.create_output_buffer_by_name(self._signature, name)
            for name in names["outputs"]
        }
        self._shapes = [out.get_tensor_details()["shape"][1:] for out in self._outputs.values()]
        self._input_shape = tuple(self._input.get_tensor_details()["shape"][1:])
        self._turn = threading.Lock()

    def run(self, pixels: Pixels) -> Outputs:
        if pixels.shape != self._input_shape:
            raise ValueError(f"the graph takes {self._input_shape}, not {pixels.shape}")
        with self._turn:
            self._input.write(pixels)
            self._model.run_by_name(self._signature, {"image": self._input}, self._outputs)
            pairs = zip(self._outputs.items(), self._shapes, strict=True)
            return Outputs(**{n: out.read(prod(s), np.float32).reshape(s) for (n, out), s in pairs})
