"""The range that each activation gets in int8."""

import numpy as np

from convert.graph import RELU, Graph, Tensor
from convert.quantise.channel_statistics import Channels
from convert.quantise.recipes import Margins

MOVES_VALUES = ("CONCATENATION", "MAX_POOL_2D", "PAD", "RESHAPE", "SPLIT", "TRANSPOSE")
"""Operators that do no arithmetic in int8, if their inputs and outputs share one range."""


def choose_ranges(
    graph: Graph, measured: dict[Tensor, Channels], margins: Margins
) -> dict[Tensor, list[float]]:
    limits = {tensor: _range(tensor, channels, margins) for tensor, channels in measured.items()}
    readers = graph.readers()
    for operator in reversed(graph.operators):
        inputs = operator.variables
        if not limits.keys() >= {*inputs, operator.output}:
            continue
        for tensor in inputs:
            only_reader = len(readers[tensor]) == 1
            # With one range along each of DenseNet's chains, a concatenation is a plain copy.
            if operator.kind == "CONCATENATION" or (only_reader and operator.kind == "MAX_POOL_2D"):
                limits[tensor] = limits[operator.output]
            # No levels are spent on values that the next operator turns to zero.
            elif only_reader and operator.kind == "HARD_SWISH":
                limits[tensor][0] = max(limits[tensor][0], -3)
            elif only_reader and operator.kind == "ADD" and operator.activation == RELU:
                others = [limits[other][1] for other in inputs if other is not tensor]
                limits[tensor][0] = max(limits[tensor][0], -max(others, default=np.inf))
    return limits


def _range(tensor: Tensor, channels: Channels, margins: Margins) -> list[float]:
    is_map = len(tensor.shape) == 4 and tensor.channels > 3  # The pixels keep all their levels.
    cells = tensor.size // tensor.channels if is_map else 0
    clipped = margins.clipped_share + margins.clipped_share_per_cell * cells
    low, high = np.quantile(channels.lows, clipped), np.quantile(channels.highs, 1 - clipped)
    return [min(0, float(low)), max(0, float(high))]
