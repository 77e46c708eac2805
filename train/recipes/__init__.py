"""How a model is trained: the settings and their limits."""

from dataclasses import dataclass, field
from typing import Any


def _setting(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"low": low, "high": high})


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each setting. A default here leaves its feature off."""

    epochs: int = _setting(1, 0, 100_000)
    batch_size: int = _setting(32, 2, 65_536)
    learning_rate: float = _setting(1e-3, 1e-9, 1)
    weight_decay: float = _setting(0.0, 0, 10)
    sampling_power: float = _setting(1.0, 0, 1)
    prior_power: float = _setting(1.0, 0, 1)
    seed: int = _setting(0, 0, 2**31 - 1)

    head_epochs: int = _setting(1, 1, 100_000)
    joint: bool = _setting(False, 0, 1)
    rank: int = _setting(0, 0, 256)
    first_layer_rate: float = _setting(1.0, 1e-6, 1)
    averaging: float = _setting(0.0, 0, 0.1)
    patience: int = _setting(0, 0, 100_000)
    dropout: float = _setting(0.0, 0, 0.9)
    stochastic_depth: float = _setting(0.0, 0, 0.5)
    frozen_stages: int = _setting(0, 0, 3)
    frozen_norms: bool = _setting(False, 0, 1)
    parent_share: float = _setting(0.0, 0, 1)
    validate_every: int = _setting(1, 1, 100_000)
    by_source: bool = _setting(False, 0, 1)
    logit_adjustment: float = _setting(0.0, 0, 2)
    teacher_share: float = _setting(1.0, 0, 1)
    temperature: float = _setting(1.0, 0.1, 100)
    clean_teacher: bool = _setting(False, 0, 1)

    input_side: int = _setting(0, 0, 512)
    unit_pixels: bool = _setting(False, 0, 1)
    full_vit_blocks: int = _setting(0, 0, 12)
    pooled_vit_blocks: int = _setting(0, 0, 12)

    small_share: float = _setting(0.0, 0, 1)
    change_chance: float = _setting(0.0, 0, 1)
    rotation: float = _setting(0.0, 0, 180)
    crop: float = _setting(0.0, 0, 1)
    brightness: float = _setting(0.0, 0, 1)
    contrast: float = _setting(0.0, 0, 1)
    saturation: float = _setting(0.0, 0, 1)
    tint: float = _setting(0.0, 0, 1)
    blur: float = _setting(0.0, 0, 1)
    sharpen: float = _setting(0.0, 0, 2)
    noise: float = _setting(0.0, 0, 64)
    vignette: float = _setting(0.0, 0, 1)
    artefacts: float = _setting(0.0, 0, 1)
    jpeg: float = _setting(0.0, 0, 1)
    mixup: float = _setting(0.0, 0, 10)
