"""Colour a photo by a map, in palettes that colour-blind readers can order."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def _palette(stops: list[list[int]]) -> NDArray[np.uint8]:
    places = np.linspace(0, 255, len(stops))
    channels = [np.interp(range(256), places, channel) for channel in zip(*stops, strict=True)]
    return np.stack(channels, 1).astype(np.uint8)


# The pages import the same file, whose one value is JSON.
_SHARED = (Path(__file__).parents[1] / "web" / "palettes.js").read_text("utf-8")
_STOPS = json.loads(_SHARED.partition("export default")[2].strip().removesuffix(";"))
HEAT, SIGNED = _palette(_STOPS["gradcam"]), _palette(_STOPS["signed"])


def under_heat(
    upright: Image.Image, class_map: NDArray[np.floating], hottest: float | None = None
) -> Image.Image:
    """A copy of the photo, coloured by the positive part of one class's map."""
    heat = _levels(class_map, 0, class_map.max() if hottest is None else hottest, upright)
    # Cold areas stay nearly clear, and the hottest still show the lesion beneath.
    opacity = heat.point(lambda level: 30 + level * 0.45)
    return Image.composite(coloured(heat, HEAT), upright, opacity)


def under_values(upright: Image.Image, values: NDArray[np.floating]) -> Image.Image:
    """A grey copy of the photo, since skin is itself orange, coloured by signed values."""
    reach = max(float(np.abs(values).max()), 1e-12)
    levels = _levels(values, -reach, reach, upright)
    opacity = levels.point(lambda level: 20 + abs(level - 127) * 1.4)
    return Image.composite(coloured(levels, SIGNED), upright.convert("L").convert("RGB"), opacity)


def coloured(levels: Image.Image, palette: NDArray[np.uint8]) -> Image.Image:
    indexed = levels.copy()
    indexed.putpalette(palette.tobytes())
    return indexed.convert("RGB")


def _levels(grid: NDArray[np.floating], low: float, high: float, over: Image.Image) -> Image.Image:
    levels = np.interp(grid, (low, max(high, low + 1e-12)), (0, 255)).astype(np.uint8)
    return Image.fromarray(levels).resize(over.size, Image.Resampling.BICUBIC)
