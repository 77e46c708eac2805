"""How far rounding each layer alone moves the answer.

The answer is the lead of the top logit over the second. One backward pass gives its gradient at
every tensor, and gradient times rounding error is the move, to first order. No int8 kernel runs, so
the result does not depend on the processor.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from convert.graph import WEIGHTED, Operator, Tensor
from convert.quantise.calibration import CalibratedGraph
from convert.quantise.drift import head_bias
from convert.quantise.ranges import MOVES_VALUES
from convert.quantise.recipes import DYNAMIC_KINDS
from convert.quantise.rounding import rounded_weights
from convert.quantise.simulation import activate, before_activation, constants_of, evaluate
from edge_runtime.photo import Pixels

SENSITIVITY_IMAGES = 21
Source = Literal["weights", "static", "dynamic"]
Sensitivity = dict[tuple[Operator, Source], float]
"""The mean squared move, in logits, for each operator and source of error."""


def measure_sensitivity(calibrated: CalibratedGraph, images: Iterable[Pixels]) -> Sensitivity:
    simulation = _Simulation(calibrated)
    squares = defaultdict(list)
    for pixels in images:
        for operator, source, move in simulation.moves(pixels):
            squares[operator, source].append(move**2)
    return {key: float(np.mean(values)) for key, values in squares.items()}


class _Simulation:
    def __init__(self, calibrated: CalibratedGraph) -> None:
        self._graph, self._limits = calibrated.graph, calibrated.limits
        self._constants = constants_of(self._graph)
        self._weight_errors = {}
        for operator in (o for o in self._graph.operators if o.kind in WEIGHTED):
            kernel, shift = rounded_weights(operator, calibrated.means.get(operator.inputs[0]))
            error = kernel - operator.inputs[1].values
            self._weight_errors[operator] = [tf.constant(error), tf.constant(shift)]

    def moves(self, pixels: Pixels) -> Iterator[tuple[Operator, Source, float]]:
        """Backwards an operator at a time, since one tape for all of FM6 would take 8 GB."""
        graph = self._graph
        values = evaluate(graph, pixels, self._constants)
        maps = graph.outputs["class_maps"]
        logits = np.mean(values[maps], (0, 1, 2)) + head_bias(graph).values
        second, first = np.eye(len(logits), dtype=np.float32)[logits.argsort()[-2:]]
        slopes = {maps: tf.broadcast_to((first - second) * len(logits) / maps.size, maps.shape)}
        for operator in reversed(graph.operators):
            if operator.output not in slopes or operator.kind == "CAST":
                continue
            at_outputs = [slopes.pop(tensor) for tensor in operator.outputs]
            variables = list(dict.fromkeys(operator.variables))
            with tf.GradientTape() as tape:
                tape.watch(watched := [values[tensor] for tensor in variables])
                raw = before_activation(operator, [values[tensor] for tensor in operator.inputs])
                outputs = [activate(operator, each) for each in raw]
            at_raw, *at_inputs = tape.gradient(outputs, [raw[0], *watched], at_outputs)
            for tensor, slope in zip(variables, at_inputs, strict=True):
                slopes[tensor] = slopes[tensor] + slope if tensor in slopes else slope
            slope_for = {"weights": at_raw, "dynamic": at_inputs[0], "static": at_outputs[0]}
            for source, error in self._errors(operator, values):
                yield operator, source, float(tf.reduce_sum(slope_for[source] * error))

    def _errors(
        self, operator: Operator, values: dict[Tensor, tf.Tensor]
    ) -> Iterator[tuple[Source, tf.Tensor]]:
        read, written = values[operator.inputs[0]], values[operator.output]
        if operator in self._weight_errors:
            yield "weights", before_activation(operator, [read, *self._weight_errors[operator]])[0]
        if operator.kind in DYNAMIC_KINDS:
            axis = -1 if operator.kind == "FULLY_CONNECTED" else None
            low = tf.minimum(tf.reduce_min(read, axis, keepdims=True), 0)
            high = tf.maximum(tf.reduce_max(read, axis, keepdims=True), 0)
            yield "dynamic", _rounded(read, low, high) - read
        if operator.kind not in MOVES_VALUES and operator.output in self._limits:
            result = written
            if operator.kind == "BATCH_MATMUL":  # A block of its own, fed by float ones.
                inputs = [_rounded(values[t], *self._limits[t]) for t in operator.inputs]
                (result,) = before_activation(operator, inputs)
            yield "static", _rounded(result, *self._limits[operator.output]) - written


def _rounded(values: tf.Tensor, low: Any, high: Any) -> tf.Tensor:
    step = tf.maximum(tf.cast(high - low, tf.float32), 1e-9) / 255
    lowest = tf.round(low / step)
    return tf.clip_by_value(tf.round(values / step), lowest, lowest + 255) * step
