"""Train FM6's head on cached features of its frozen backbones.

From the backbones' maps to the logits FM6 is linear. The average of a 3x3 convolution's output is
therefore that convolution applied to nine window averages, which are all that needs caching.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray

from edge_runtime.progress import track
from train.cpu_tuning import bfloat16_where_native
from train.examples import in_batches
from train.networks import CNN_BRANCHES, classify, refine
from train.tensor_file import read_tensors, write_tensors

_IMAGES_PER_FILE = 256
_BATCH_SIZE = 8


def cached_features(
    fm6: keras.Model, images: NDArray[np.uint8], folder: Path
) -> NDArray[np.float16]:
    """A row an image: each CNN's window averages, then the average of the ViT's pooled map."""
    maps = [fm6.get_layer(f"{branch}_separable").input for branch in CNN_BRANCHES]
    backbones = keras.Model(fm6.input, [*maps, fm6.get_layer("vit_pool").output])

    def features(pixels: tf.Tensor) -> tf.Tensor:
        *cnn_maps, vit_map = backbones(pixels)
        windows = [average for cnn_map in cnn_maps for average in _window_averages(cnn_map)]
        return tf.concat([*windows, tf.reduce_mean(vit_map, (1, 2))], axis=1)

    extract = tf.function(features, [tf.TensorSpec(fm6.input.shape)], autograph=False)
    blocks = []
    with bfloat16_where_native():
        for start in track(range(0, len(images), _IMAGES_PER_FILE), f"Features ({folder.name})"):
            path = folder / f"{start}.safetensors"
            if not path.exists():
                block = in_batches(extract, images[start : start + _IMAGES_PER_FILE], _BATCH_SIZE)
                write_tensors(path, {"features": block.astype(np.float16)}, {})
            blocks.append(read_tensors(path)[0]["features"])
    return np.concatenate(blocks)


def head_on_features(fm6: keras.Model, features: NDArray[np.float16]) -> keras.Model:
    """FM6's trainable layers, under the same names, taking rows of cached `features`."""
    rows = keras.Input((features.shape[1],))
    spread = features[:2048].astype(np.float32).std(axis=0)
    start, branches, spreads = 0, [], {}
    for branch in CNN_BRANCHES:
        channels = fm6.get_layer(f"{branch}_separable").input.shape[-1]
        windows = layers.Reshape((3, 3, channels))(rows[:, start : start + 9 * channels])
        branches.append(refine(windows, branch, padding="valid"))
        spreads[branch] = spread[start : start + 9 * channels].reshape(9, channels).mean(axis=0)
        start += 9 * channels
    vit = layers.Reshape((1, 1, -1))(rows[:, start:])
    head = keras.Model(rows, classify(layers.Concatenate()([*branches, vit]), fm6.output.shape[-1]))
    for branch in CNN_BRANCHES:
        _start_as_standardiser(head, branch, spreads[branch])
    return head


def _start_as_standardiser(head: keras.Model, branch: str, spread: NDArray[np.float32]) -> None:
    """Begin with a branch that evens out its channels' scales and loses nothing."""
    separable, norm = head.get_layer(f"{branch}_separable"), head.get_layer(f"{branch}_norm")
    depthwise, pointwise = separable.depthwise_kernel, separable.pointwise_kernel
    scale = 1 / (9 * (spread + 0.1 * spread.mean()))
    depthwise.assign(np.broadcast_to(scale[:, None], depthwise.shape))
    # The normalisation cancels this gain, which only slows these 4 M weights: they overfit first.
    pointwise.assign(keras.initializers.Orthogonal(gain=300)(pointwise.shape))
    norm.gamma.assign(np.full(norm.gamma.shape, 0.3))


def drop_features(batch: tf.Tensor, seed: tf.Tensor, early: bool) -> tf.Tensor:
    """Dropout stands in for augmentation, which cached features cannot have."""
    return tf.nn.experimental.stateless_dropout(tf.cast(batch, tf.float32), 0.2, seed)


def _window_averages(cnn_map: tf.Tensor) -> list[tf.Tensor]:
    _, height, width, _ = cnn_map.shape
    padded = tf.pad(cnn_map, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return [
        tf.reduce_mean(padded[:, row : row + height, column : column + width], (1, 2))
        for row in range(3)
        for column in range(3)
    ]
