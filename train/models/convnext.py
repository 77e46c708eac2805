"""ConvNeXt-Tiny (Liu et al. 2022) on timm's weights and under timm's layer names.

keras-hub has none, and Keras's own uses grouped convolutions, which LiteRT runs slowly.
"""

from pathlib import Path

import keras
from keras import KerasTensor, layers, ops
from safetensors.numpy import load_file

from train.backends import Tensor

_STAGES = ((3, 96), (3, 192), (9, 384), (3, 768))
"""Blocks and channels."""
_EPSILON = 1e-6


class Block(layers.Layer):
    """Depthwise convolution, normalisation and two dense layers, added to the input."""

    def __init__(self, channels: int, turn: int, name: str) -> None:
        super().__init__(name=name)
        self.conv_dw = layers.DepthwiseConv2D(7, padding="same", name="conv_dw")
        self.norm = layers.LayerNormalization(epsilon=_EPSILON, name="norm")
        self.fc1 = layers.Dense(4 * channels, "gelu", name="fc1")
        self.fc2 = layers.Dense(channels, name="fc2")
        self.skipped_share = 0.0
        """Stochastic depth: this share of a training batch passes the block by."""
        self._turn = turn

    def build(self, shape: tuple[int | None, ...]) -> None:
        for layer in (self.conv_dw, self.norm, self.fc1):
            layer.build(shape)
        self.fc2.build((*shape[:-1], self.fc1.units))
        self.gamma = self.add_weight(shape[-1:], "ones", name="gamma")

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        skipped = int(self.skipped_share * x.shape[0]) if training and self.skipped_share else 0
        if not skipped:
            return x + self.residual(x)
        # A batch is in random order, so each block may skip rows of its own, and save their work.
        kept = x.shape[0] - skipped
        first = self._turn * (skipped + 1) % (kept + 1)
        before, passing, after = ops.split(x, [first, first + skipped])
        rows = ops.concatenate([before, after])
        before, after = ops.split(rows + self.residual(rows) * (x.shape[0] / kept), [first])
        return ops.concatenate([before, passing, after])

    def residual(self, x: Tensor) -> Tensor:
        return self.fc2(self.fc1(self.norm(self.conv_dw(x)))) * self.gamma


def convnext_tiny() -> keras.Model:
    """Normalised pixels to the last 768-channel map, without the normalisation of timm's head."""
    pixels = keras.Input((None, None, 3))
    x = _normalised(layers.Conv2D(96, 4, 4, name="stem.0")(pixels), "stem.1")
    turn = 0
    for stage, (blocks, channels) in enumerate(_STAGES):
        if stage:
            x = _normalised(x, f"stages.{stage}.downsample.0")
            x = layers.Conv2D(channels, 2, 2, name=f"stages.{stage}.downsample.1")(x)
        for index in range(blocks):
            x = Block(channels, turn := turn + 1, f"stages.{stage}.blocks.{index}")(x)
    return keras.Model(pixels, x, name="convnext")


def load_convnext_weights(model: keras.Model, path: Path) -> None:
    stored = load_file(path)

    def load(layer: layers.Layer, name: str) -> None:
        weight = stored[f"{name}.weight"]
        axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
        weight = weight.transpose(axes) if weight.ndim == 4 else weight.T
        layer.set_weights([weight, stored[f"{name}.bias"]])

    for layer in model.layers:
        if isinstance(layer, Block):
            parts = {"conv_dw": layer.conv_dw, "norm": layer.norm}
            for name, part in (parts | {"mlp.fc1": layer.fc1, "mlp.fc2": layer.fc2}).items():
                load(part, f"{layer.name}.{name}")
            layer.gamma.assign(stored[f"{layer.name}.gamma"])
        elif layer.weights:
            load(layer, layer.name)


def prepare_for_tuning(model: keras.Model, frozen_stages: int, stochastic_depth: float) -> None:
    """Depthwise kernels always stay as they are: on a CPU, their gradient doubles a step's time."""
    frozen = ("stem", *(f"stages.{stage}" for stage in range(frozen_stages)))
    for layer in model.layers:
        layer.trainable = not (frozen_stages and layer.name.startswith(frozen))
        if isinstance(layer, Block):
            layer.conv_dw.trainable = False
            layer.skipped_share = stochastic_depth * layer.trainable


def _normalised(x: KerasTensor, name: str) -> KerasTensor:
    return layers.LayerNormalization(epsilon=_EPSILON, name=name)(x)
