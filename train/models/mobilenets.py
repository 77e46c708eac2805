"""MobileNets on timm's weights and under timm's layer names.

keras-hub cannot load V4, and builds V3's depthwise layers as grouped convolutions, which train
ten times slower on a CPU.
"""

import math
from pathlib import Path

import keras
from keras import KerasTensor, layers
from safetensors.numpy import load_file

# A stage: activation, whether it has squeeze-and-excite, and its blocks as
# (kernel, stride, expanded channels, channels).
_V3_STAGES = (
    ("relu", False, [(3, 2, 64, 24), (3, 1, 72, 24)]),
    ("relu", True, [(5, 2, 72, 40), (5, 1, 120, 40), (5, 1, 120, 40)]),
    ("hard_silu", False, [(3, 2, 240, 80), (3, 1, 200, 80), (3, 1, 184, 80), (3, 1, 184, 80)]),
    ("hard_silu", True, [(3, 1, 480, 112), (3, 1, 672, 112)]),
    ("hard_silu", True, [(5, 2, 672, 160), (5, 1, 960, 160), (5, 1, 960, 160)]),
)
# (kernel, stride, channels) of the plain convolutions in the first two stages.
_V4_PLAIN_STAGES = (((3, 2, 32), (1, 1, 32)), ((3, 2, 96), (1, 1, 64)))
# (first depthwise kernel, middle depthwise kernel, stride, expansion, channels); 0 means none.
_V4_STAGES = (
    ((5, 5, 2, 3, 96), *[(0, 3, 1, 2, 96)] * 4, (3, 0, 1, 4, 96)),
    ((3, 3, 2, 6, 128), (5, 5, 1, 4, 128), (0, 5, 1, 4, 128), (0, 5, 1, 3, 128))
    + ((0, 3, 1, 4, 128),) * 2,
)


def mobilenet_v3_large() -> keras.Model:
    """Normalised pixels to the last 960-channel map (Howard et al. 2019)."""
    pixels = keras.Input((None, None, 3))
    x = _unit(pixels, "conv_stem", "bn1", 3, 2, 16, "hard_silu")
    y = _unit(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", 3, 1, None, "relu")
    y = _unit(y, "blocks.0.0.conv_pw", "blocks.0.0.bn2", 1, 1, 16, None)
    x = _shortcut(x, y, "blocks.0.0", stride=1)
    for stage, (activation, excites, blocks) in enumerate(_V3_STAGES, start=1):
        for index, (kernel, stride, expanded, channels) in enumerate(blocks):
            name = f"blocks.{stage}.{index}"
            y = _unit(x, f"{name}.conv_pw", f"{name}.bn1", 1, 1, expanded, activation)
            y = _unit(y, f"{name}.conv_dw", f"{name}.bn2", kernel, stride, None, activation)
            y = _squeeze_and_excite(y, f"{name}.se") if excites else y
            y = _unit(y, f"{name}.conv_pwl", f"{name}.bn3", 1, 1, channels, None)
            x = _shortcut(x, y, name, stride)
    x = _unit(x, "blocks.6.0.conv", "blocks.6.0.bn1", 1, 1, 960, "hard_silu")
    return keras.Model(pixels, x, name="mobilenet_v3_large")


def mobilenet_v4_small() -> keras.Model:
    """Normalised pixels to the last 960-channel map (Qin et al. 2024)."""
    pixels = keras.Input((None, None, 3))
    x = _unit(pixels, "conv_stem", "bn1", 3, 2, 32, "relu")
    for stage, convolutions in enumerate(_V4_PLAIN_STAGES):
        for index, (kernel, stride, channels) in enumerate(convolutions):
            name = f"blocks.{stage}.{index}"
            x = _unit(x, f"{name}.conv", f"{name}.bn1", kernel, stride, channels, "relu")
    for stage, blocks in enumerate(_V4_STAGES, start=2):
        for index, (first, middle, stride, expansion, channels) in enumerate(blocks):
            name, y = f"blocks.{stage}.{index}", x
            for part, kernel, *settings in (
                ("dw_start", first, 1, None, None),
                ("pw_exp", 1, 1, x.shape[-1] * expansion, "relu"),
                ("dw_mid", middle, stride, None, "relu"),
                ("pw_proj", 1, 1, channels, None),
            ):
                if kernel:
                    y = _unit(y, f"{name}.{part}.conv", f"{name}.{part}.bn", kernel, *settings)
            x = _shortcut(x, y, name, stride)
    x = _unit(x, "blocks.4.0.conv", "blocks.4.0.bn1", 1, 1, 960, "relu")
    return keras.Model(pixels, x, name="mobilenet_v4_small")


MOBILENETS = {"mobilenet_v3_large": mobilenet_v3_large, "mobilenet_v4_small": mobilenet_v4_small}


def freeze_stages(network: keras.Model, count: int) -> None:
    """The stem and the first stages have the largest maps, so their gradients cost most."""
    frozen = ("conv_stem", "bn1", *(f"blocks.{stage}." for stage in range(count))) if count else ()
    for backbone in (layer for layer in network.layers if layer.name in MOBILENETS):
        for layer in backbone.layers:
            layer.trainable = layer.trainable and not layer.name.startswith(frozen)


def load_timm_weights(model: keras.Model, path: Path) -> None:
    # timm pads strided convolutions on both sides and TensorFlow on one, which is the same
    # network seen half a turn round: turning each kernel makes the weights exact with no PAD op.
    stored = load_file(path)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            parts = ("weight", "bias", "running_mean", "running_var")
            layer.set_weights([stored[f"{layer.name}.{part}"] for part in parts])
        elif layer.weights:
            axes = (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (2, 3, 1, 0)
            kernel = stored[f"{layer.name}.weight"].transpose(axes)[::-1, ::-1]
            layer.set_weights(
                [kernel, stored[f"{layer.name}.bias"]] if layer.use_bias else [kernel]
            )


def _unit(
    x: KerasTensor,
    convolution: str,
    norm: str,
    kernel: int,
    stride: int,
    channels: int | None,
    activation: str | None,
) -> KerasTensor:
    """Convolution (depthwise when `channels` is None), batch normalisation and activation."""
    shared = {"strides": stride, "padding": "same", "use_bias": False, "name": convolution}
    if channels is None:
        x = layers.DepthwiseConv2D(kernel, **shared)(x)
    else:
        x = layers.Conv2D(channels, kernel, **shared)(x)
    x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)
    return layers.Activation(activation, name=f"{norm}.act")(x) if activation else x


def _squeeze_and_excite(x: KerasTensor, name: str) -> KerasTensor:
    channels = x.shape[-1]
    y = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}.average")(x)
    squeezed = 8 * math.ceil(channels / 32)
    y = layers.Conv2D(squeezed, 1, activation="relu", name=f"{name}.conv_reduce")(y)
    y = layers.Conv2D(channels, 1, activation="hard_sigmoid", name=f"{name}.conv_expand")(y)
    return layers.Multiply(name=f"{name}.scale")([x, y])


def _shortcut(x: KerasTensor, y: KerasTensor, name: str, stride: int) -> KerasTensor:
    same_shape = stride == 1 and x.shape[-1] == y.shape[-1]
    return layers.Add(name=f"{name}.add")([x, y]) if same_shape else y
