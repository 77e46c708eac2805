"""MobileNetV4-Conv-Small (Qin et al. 2024) on timm's weights, which keras-hub cannot load."""

from pathlib import Path

import keras
from keras import KerasTensor, layers
from safetensors.numpy import load_file

# (kernel, stride, channels) of the plain convolutions in the first two stages.
PLAIN_STAGES = (((3, 2, 32), (1, 1, 32)), ((3, 2, 96), (1, 1, 64)))
# (first depthwise kernel, middle depthwise kernel, stride, expansion, channels); 0 means none.
BOTTLENECK_STAGES = (
    ((5, 5, 2, 3, 96), *[(0, 3, 1, 2, 96)] * 4, (3, 0, 1, 4, 96)),
    ((3, 3, 2, 6, 128), (5, 5, 1, 4, 128), (0, 5, 1, 4, 128), (0, 5, 1, 3, 128))
    + ((0, 3, 1, 4, 128),) * 2,
)


def mobilenet_v4_small(weights: Path | None) -> keras.Model:
    """Normalised pixels to the last 960-channel map. Layers carry timm's names."""
    pixels = keras.Input((None, None, 3))
    x = _unit(pixels, "conv_stem", "bn1", kernel=3, stride=2, channels=32)
    for stage, convolutions in enumerate(PLAIN_STAGES):
        for index, (kernel, stride, channels) in enumerate(convolutions):
            name = f"blocks.{stage}.{index}"
            x = _unit(x, f"{name}.conv", f"{name}.bn1", kernel, stride, channels)
    for stage, blocks in enumerate(BOTTLENECK_STAGES, start=len(PLAIN_STAGES)):
        for index, block in enumerate(blocks):
            x = _bottleneck(x, f"blocks.{stage}.{index}", *block)
    x = _unit(x, "blocks.4.0.conv", "blocks.4.0.bn1", kernel=1, stride=1, channels=960)
    model = keras.Model(pixels, x, name="mobilenet_v4_small")
    if weights is not None:
        _load_timm_weights(model, weights)
    return model


def _bottleneck(
    x: KerasTensor, name: str, first: int, middle: int, stride: int, expansion: int, channels: int
) -> KerasTensor:
    def unit(
        x: KerasTensor, part: str, kernel: int, stride: int, channels: int | None, relu: bool
    ) -> KerasTensor:
        return _unit(x, f"{name}.{part}.conv", f"{name}.{part}.bn", kernel, stride, channels, relu)

    y = unit(x, "dw_start", first, 1, None, relu=False) if first else x
    y = unit(y, "pw_exp", 1, 1, x.shape[-1] * expansion, relu=True)
    if middle:
        y = unit(y, "dw_mid", middle, stride, None, relu=True)
    y = unit(y, "pw_proj", 1, 1, channels, relu=False)
    return layers.Add(name=f"{name}.add")([x, y]) if stride == 1 else y


def _unit(
    x: KerasTensor,
    convolution: str,
    norm: str,
    kernel: int,
    stride: int,
    channels: int | None,
    relu: bool = True,
) -> KerasTensor:
    """Convolution (depthwise when `channels` is None), batch normalisation and ReLU."""
    shared = {"strides": stride, "padding": "same", "use_bias": False, "name": convolution}
    if channels is None:
        x = layers.DepthwiseConv2D(kernel, **shared)(x)
    else:
        x = layers.Conv2D(channels, kernel, **shared)(x)
    x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)
    return layers.ReLU(name=f"{norm}.relu")(x) if relu else x


def _load_timm_weights(model: keras.Model, path: Path) -> None:
    # timm pads strided convolutions on both sides and TensorFlow on one, which is the same
    # network seen half a turn round: turning each kernel makes the weights exact with no PAD op.
    stored = load_file(path)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            parts = ("weight", "bias", "running_mean", "running_var")
            layer.set_weights([stored[f"{layer.name}.{part}"] for part in parts])
        elif layer.weights:
            axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
            layer.set_weights([stored[f"{layer.name}.weight"].transpose(axes)[::-1, ::-1]])
