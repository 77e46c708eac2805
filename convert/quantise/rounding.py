"""Round weights to their int8 grid so that the errors cancel."""

import numpy as np
from numpy.typing import NDArray

from convert.graph import Operator
from convert.quantise.hard_swish import GATE, SHORTCUT


def has_one_scale(operator: Operator) -> bool:
    """A batch normalisation: with a scale for each lone weight, DenseNet's would add 1.3 MB."""
    scales = operator.kind == "DEPTHWISE_CONV_2D" and operator.inputs[1].shape[1:3] == (1, 1)
    return scales and not operator.output.name.endswith((GATE, SHORTCUT))


def rounded_weights(
    operator: Operator, means: NDArray[np.float32] | None
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The kernel on its grid, and what to add to the bias if the input has these channel means."""
    kernel, depthwise = operator.inputs[1].values, operator.kind == "DEPTHWISE_CONV_2D"
    exact = kernel.reshape(len(kernel), -1, kernel.shape[-1])  # Filters x taps x channels.
    shared_over = 2 if has_one_scale(operator) else 1 if depthwise else (1, 2)
    peaks = np.abs(exact).max(shared_over, keepdims=True)
    step = np.maximum(peaks, np.float32(1e-20)) / 127
    rounded = _round_keeping_sums(exact / step) * step
    if means is None or len(operator.inputs) < 3:
        return rounded.reshape(kernel.shape), np.zeros(operator.output.channels, np.float32)
    lost = (exact - rounded).sum(1) * means.repeat(exact.shape[2] // len(means))
    return rounded.reshape(kernel.shape), lost.sum(0 if depthwise else 1)


def make_room_for_bias(operator: Operator, input_step: float) -> None:
    """A dead filter's steps are so fine that its bias, counted in them, would overflow int32.

    One weight is raised to coarsen them, which moves the output by under 0.01% of the bias.
    """
    _, kernel, bias = operator.inputs
    least = 127 * np.abs(bias.values) / (max(input_step, 1e-12) * 2**29)
    values = kernel.values.copy()
    depthwise = operator.kind == "DEPTHWISE_CONV_2D"
    filters = values.reshape(-1, len(least)).T if depthwise else values.reshape(len(least), -1)
    dead = np.abs(filters).max(1) < least
    filters[dead, 0] = least[dead]
    kernel.data = values


def _round_keeping_sums(levels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Neighbouring pixels are alike, so a filter's sum over its taps matters more than any tap.

    The taps that lie nearest to halfway go the other way until the sum is right (Guo et al. 2022).
    """
    nearest = np.rint(levels)
    if levels.shape[1] == 1:
        return nearest
    errors = nearest - levels
    excess = np.rint(errors.sum(1, keepdims=True))
    ranks = (-errors * np.sign(excess)).argsort(1, kind="stable").argsort(1)
    return nearest - np.sign(excess) * (ranks < np.abs(excess))
