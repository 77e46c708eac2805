"""Settings that roughly double TensorFlow's training speed on a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import keras
import tensorflow as tf

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Stop glibc from handing every activation back to the kernel and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)


def fuse_batch_norm(model: keras.Model) -> None:
    """Train with TensorFlow's one-pass kernel; Keras 3 spells it out in a dozen operations."""
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.call = partial(_fused_call, layer)


@contextmanager
def bfloat16_where_native() -> Iterator[None]:
    cpu_info = Path("/proc/cpuinfo")
    native = cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()
    option = "auto_mixed_precision_onednn_bfloat16"
    tf.config.optimizer.set_experimental_options({option: native})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({option: False})


def _fused_call(
    layer: keras.layers.BatchNormalization,
    inputs: tf.Tensor,
    training: bool | None = None,
    mask: None = None,
) -> tf.Tensor:
    if not (training and layer.trainable):
        return type(layer).call(layer, inputs, training=False)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
    )
    for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(layer.momentum * moving + (1 - layer.momentum) * batch)
    return outputs
