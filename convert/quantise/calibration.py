"""What quantising needs to know about a graph's activations."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from convert.graph import WEIGHTED, Graph, Tensor
from convert.graph.blocks import GLUE, blocks, can_be_static
from convert.quantise.channel_statistics import measure_channels
from convert.quantise.equalisation import channel_groups, choose_scales, equalise, snapped
from convert.quantise.hard_swish import CLOSED_BELOW, gated_tensors
from convert.quantise.ranges import choose_ranges
from convert.quantise.recipes import INTEGER_MARGINS, MIXED_MARGINS
from convert.quantise.rounding import has_one_scale
from edge_runtime.datasets import Sample
from edge_runtime.errors import CheckFailedError
from edge_runtime.photo import Pixels
from edge_runtime.support.progress import track
from train.data.sampling import classes_in_turn

CALIBRATION_IMAGES = 140


@dataclass(frozen=True)
class CalibratedGraph:
    graph: Graph
    """Equalised, and still float."""
    limits: dict[Tensor, list[float]]
    means: dict[Tensor, NDArray[np.float32]]


@dataclass(frozen=True)
class Calibration:
    graph_digest: str
    """Of the operators and shapes, which is what ties each number to its tensor."""
    scales: NDArray[np.float32]
    limits: NDArray[np.float32]
    """A row for each activation, with NaN where it was not measured."""
    means: NDArray[np.float32]
    """Those of the channels that rounded weights read, end to end."""

    def applied_to(self, graph: Graph) -> CalibratedGraph:
        if _digest(graph) != self.graph_digest:
            raise CheckFailedError(
                "the stored calibration belongs to another graph: install the versions that the "
                "`train` extra names, or give --data to calibrate again"
            )
        graph = graph.copy()
        equalise(graph, self.scales)
        rows = zip(graph.written(), self.limits.tolist(), strict=True)
        limits = {tensor: row for tensor, row in rows if not np.isnan(row[0])}
        for operator in graph.operators:
            if operator.kind == "BATCH_MATMUL" and (right := limits.get(operator.inputs[1])):
                reach = max(-right[0], right[1])  # XNNPACK takes it only with a zero point of 0.
                right[:] = -reach, reach * 127 / 128
        tensors = _averaged(graph, limits)
        means = np.split(self.means, np.cumsum([tensor.channels for tensor in tensors]))
        return CalibratedGraph(graph, limits, dict(zip(tensors, means[:-1], strict=True)))


def calibration_sample(train: Sequence[Sample], seed: int) -> list[Sample]:
    return classes_in_turn(train, seed, CALIBRATION_IMAGES)


def calibrate(graph: Graph, images: Sequence[Pixels], *, everywhere: bool = False) -> Calibration:
    """Measure the blocks that XNNPACK can run with static activations, or every operator."""
    wanted = {
        tensor
        for block, operators in blocks(graph).items()
        if everywhere or (block != GLUE and can_be_static(operators))
        for operator in operators
        for tensor in (*operator.variables, *operator.outputs)
    }
    tensors = [tensor for tensor in graph.written() if tensor in wanted]
    measured = measure_channels(graph, tensors, track(images, "Calibrating"))
    for tensor in gated_tensors(graph):  # No levels are spent on values that the gate shuts out.
        measured[tensor] = measured[tensor].clipped_below(CLOSED_BELOW)
    margins = INTEGER_MARGINS if everywhere else MIXED_MARGINS
    scales = snapped(graph, _coarse(choose_scales(graph, measured, margins)))
    groups, _ = channel_groups(graph)
    for tensor in tensors:
        measured[tensor] = measured[tensor].divided_by(scales[groups[tensor]])
    ranges = choose_ranges(graph, measured, margins)
    limits = np.array([ranges.get(tensor, [np.nan] * 2) for tensor in graph.written()])
    means = [measured[t].means.mean(0, np.float64) for t in _averaged(graph, measured)]
    return Calibration(_digest(graph), scales, _coarse(limits), _coarse(np.concatenate(means)))


def _averaged(graph: Graph, measured: Container[Tensor]) -> list[Tensor]:
    read = (o.inputs[0] for o in graph.operators if o.kind in WEIGHTED and not has_one_scale(o))
    return [tensor for tensor in dict.fromkeys(read) if tensor in measured]


def _coarse(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """Eight significant bits hide how processors round floats, and keep a record small."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 256) / 256, exponents).astype(np.float32)


def _digest(graph: Graph) -> str:
    layout = repr([(o.kind, [tensor.shape for tensor in o.outputs]) for o in graph.operators])
    return hashlib.sha256(layout.encode()).hexdigest()[:16]
