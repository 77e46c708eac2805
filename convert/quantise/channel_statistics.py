"""Measure each channel of a float graph's activations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from convert.graph import Graph, Tensor
from edge_runtime.photo import Pixels
from edge_runtime.support.parallel import usable_cores


@dataclass(frozen=True)
class Channels:
    """Each is images x channels."""

    lows: NDArray[np.float32]
    highs: NDArray[np.float32]
    means: NDArray[np.float32]

    def divided_by(self, scales: NDArray[np.float32]) -> "Channels":
        return Channels(self.lows / scales, self.highs / scales, self.means / scales)

    def clipped_below(self, least: float) -> "Channels":
        return Channels(self.lows.clip(least), self.highs.clip(least), self.means)


def measure_channels(
    graph: Graph, tensors: Sequence[Tensor], images: Iterable[Pixels]
) -> dict[Tensor, Channels]:
    exposed = Graph(graph.image, {str(n): t for n, t in enumerate(tensors)}, graph.operators)
    exposed.drop_unused()
    interpreter = Interpreter(model_content=exposed.to_bytes(), num_threads=usable_cores())
    interpreter.allocate_tensors()
    image_index = interpreter.get_input_details()[0]["index"]
    views = [interpreter.tensor(output["index"]) for output in interpreter.get_output_details()]
    found: dict[Tensor, list[NDArray[np.float32]]] = {tensor: [] for tensor in tensors}
    for pixels in images:
        interpreter.set_tensor(image_index, pixels[None])
        interpreter.invoke()
        for tensor, view in zip(tensors, views, strict=True):
            found[tensor].append(_summary(view()))
    return {tensor: Channels(*np.stack(found.pop(tensor), axis=1)) for tensor in tensors}


def _summary(values: NDArray[np.float32]) -> NDArray[np.float32]:
    lows = highs = means = np.atleast_1d(values)
    while lows.ndim > 1:  # An axis at a time, since NumPy is slow on short rows.
        lows, highs, means = lows.min(0), highs.max(0), means.mean(0)
    return np.stack([lows, highs, means])
