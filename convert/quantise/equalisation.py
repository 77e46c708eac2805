"""Give every channel the same range, so that one int8 scale suits them all.

Dividing a channel by a positive number commutes with ReLU, pooling, padding, concatenation and
sums. So the convolutions that write it can divide, those that read it can multiply, and the
network's outputs do not change (Nagel et al. 2019, but with measured ranges).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from convert.graph import RELU, Graph, Operator, Tensor
from convert.quantise.channel_statistics import Channels
from convert.quantise.hard_swish import GATE_HEIGHT, gated_tensors
from convert.quantise.recipes import Margins
from convert.quantise.rounding import has_one_scale

_PINNED = 0


def choose_scales(
    graph: Graph, measured: dict[Tensor, Channels], margins: Margins
) -> NDArray[np.float32]:
    """The divisor for each group of channels that must share one."""
    groups, count = channel_groups(graph)
    scales, gated = np.zeros(count, np.float32), gated_tensors(graph)
    for operator in graph.operators:
        if (channels := measured.get(operator.output)) and operator.kind != "CONCATENATION":
            peaks = np.maximum(channels.highs, -channels.lows).astype(np.float64)
            if operator.output in gated:  # In the units of the product, whose scales it shares.
                peaks *= GATE_HEIGHT
            reach = peaks.mean(0) + margins.deviations * peaks.std(0)
            least = margins.least_reach * np.median(reach[reach > 0]) if reach.any() else 0
            np.maximum.at(scales, groups[operator.output], np.maximum(reach, least))
    scales[_PINNED] = 1
    return np.where(scales > 0, scales, 1)


def snapped(graph: Graph, scales: NDArray[np.float32]) -> NDArray[np.float32]:
    """Widened a little, so that each normalisation's weights fall on one int8 grid."""
    (groups, _), scales = channel_groups(graph), scales.copy()
    for norm in filter(has_one_scale, filter(_is_convolution, graph.operators)):
        read, written = groups[norm.inputs[0]], groups[norm.output]
        if len(read) == len(written) and written.all():
            weights = np.abs(norm.inputs[1].values.ravel()) * scales[read] / scales[written]
            levels = np.maximum(weights / max(weights.max(), 1e-20) * 127, 1)
            scales[written] *= levels / np.floor(levels + 1e-3)
    return scales


def equalise(graph: Graph, scales: NDArray[np.float32]) -> None:
    groups, _ = channel_groups(graph)
    for operator in filter(_is_convolution, graph.operators):
        source, kernel, bias = operator.inputs
        read, written = scales[groups[source]], scales[groups[operator.output]]
        if operator.kind == "CONV_2D":
            kernel.data = kernel.values * read / written[:, None, None, None]
        else:
            kernel.data = kernel.values * (read.repeat(len(written) // len(read)) / written)
        bias.data = bias.values / written


def channel_groups(graph: Graph) -> tuple[dict[Tensor, NDArray[np.int64]], int]:
    """Each channel's group, and how many there are. Group 0 cannot be scaled."""
    numbers, count = {}, 1
    for tensor in graph.tensors():
        if tensor.data is None:
            numbers[tensor] = np.arange(count, count + tensor.channels)
            count += tensor.channels
    ties, pinned = [], [graph.image, *graph.outputs.values()]
    for operator in graph.operators:
        inputs, output = operator.variables, operator.output
        commutes = operator.activation in (0, RELU) and len(output.shape) == 4
        if _is_convolution(operator):
            pinned += [] if commutes else [output]
        elif commutes and _joins_channels(operator):
            ties.append([np.concatenate([numbers[t] for t in inputs]), numbers[output]])
        elif commutes and (carried := _carried(operator)):
            ties += [[numbers[tensor], numbers[output]] for tensor in carried]
            pinned += [tensor for tensor in inputs if tensor not in carried]
        else:
            pinned += [*inputs, *operator.outputs]
    ties += [[numbers[tensor], np.full(tensor.channels, _PINNED)] for tensor in pinned]
    pairs = np.concatenate(ties, axis=1)
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    count, group = connected_components(links, directed=False)
    return {tensor: group[channels] for tensor, channels in numbers.items()}, count


def _is_convolution(operator: Operator) -> bool:
    source, *weights = operator.inputs
    convolves = operator.kind in ("CONV_2D", "DEPTHWISE_CONV_2D") and len(weights) == 2
    return convolves and weights[0].channels % source.channels == 0


def _joins_channels(operator: Operator) -> bool:
    channels = sum(tensor.channels for tensor in operator.variables)
    return operator.kind == "CONCATENATION" and channels == operator.output.channels


def _carried(operator: Operator) -> list[Tensor]:
    """The inputs whose channel scales pass through `operator` unchanged."""
    inputs = operator.variables
    if any(len(t.shape) != 4 or t.channels != operator.output.channels for t in inputs):
        return []
    if operator.kind in ("MAX_POOL_2D", "PAD", "RELU", "MEAN"):
        return inputs
    if len(set(inputs)) == 2 and operator.kind in ("ADD", "MUL"):
        # Squeeze-and-excite multiplies a map by a gate, and the gate stays as it is.
        return inputs if operator.kind == "ADD" else [max(inputs, key=lambda t: t.size)]
    return []
