"""A dense layer and its gradients as int8 products, for processors with VNNI.

Weights, sums and the optimiser stay in float. Only the operands of each product are rounded, with a
scale for every row and column, much as in SwitchBack (Wortsman et al. 2023).
"""

from collections.abc import Callable
from functools import cache

import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

Rounded = tuple[tf.Tensor, tf.Tensor]
"""int8 levels, and the size of one level."""


@cache
def int8_dense(activation: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """`(matrix, *inputs)` to `activation(*inputs) @ matrix`. XLA joins the activation and the
    rounding, which would otherwise cost what the product saves."""

    @tf.function(jit_compile=True, autograph=False)
    def forward(matrix: tf.Tensor, inputs: list[tf.Tensor]) -> tuple[tf.Tensor, Rounded, Rounded]:
        rows, weights = _rounded(activation(*inputs), 1), _rounded(matrix, 0)
        return _product(rows[0], weights[0]) * rows[1] * weights[1], rows, weights

    @tf.function(jit_compile=True, autograph=False)
    def backward(
        upstream: tf.Tensor, inputs: list[tf.Tensor], rows: Rounded, weights: Rounded
    ) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            active = activation(*inputs)
        levels, steps = _rounded(upstream * weights[1], 1)
        of_active = _product(levels, weights[0], transpose_b=True) * steps
        # The matrix's gradient sums over the rows, so one operand takes in the other's row scales.
        if active.shape[1] < upstream.shape[1]:
            of_matrix = _summed_over_rows(active * steps, levels) / weights[1]
        else:
            of_matrix = tf.transpose(_summed_over_rows(upstream * rows[1], rows[0]))
        return [of_matrix, *tape.gradient(active, inputs, of_active)]

    @tf.custom_gradient
    def dense(
        matrix: tf.Tensor, *inputs: tf.Tensor
    ) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
        outputs, rows, weights = forward(matrix, [*inputs])
        return outputs, lambda upstream: backward(upstream, [*inputs], rows, weights)

    return dense


def _rounded(matrix: tf.Tensor, axis: int) -> Rounded:
    largest = tf.reduce_max(tf.abs(matrix), axis, keepdims=True)
    step = tf.where(largest > 1e-30, largest / 127, 1e-30)
    return tf.cast(tf.round(matrix * (1 / step)), tf.int8), step


def _summed_over_rows(narrow: tf.Tensor, levels: tf.Tensor) -> tf.Tensor:
    columns, step = _rounded(tf.transpose(narrow), 1)
    # Without the barrier, XLA folds the transposition into the product and loses its quick kernel.
    return _product(*optimization_barrier(columns, levels)) * step


def _product(left: tf.Tensor, right: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    return tf.cast(tf.matmul(left, right, False, transpose_b, output_type=tf.int32), tf.float32)
