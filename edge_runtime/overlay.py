"""Colour a photo by a map, in palettes that colour-blind readers can order."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edge_runtime.answers.prediction import Prediction
from edge_runtime.photo import PhotoSource


def _palette(*stops: tuple[int, int, int]) -> NDArray[np.uint8]:
    places = np.linspace(0, 255, len(stops))
    channels = [np.interp(range(256), places, channel) for channel in zip(*stops, strict=True)]
    return np.stack(channels, 1).astype(np.uint8)


# Viridis, which no skin resembles.
HEAT = _palette((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))
# Blue against, orange for.
SIGNED = _palette((5, 80, 170), (110, 170, 220), (245, 245, 245), (250, 170, 70), (215, 85, 0))


def draw_gradcam(
    photo: PhotoSource, prediction: Prediction, label: str | None = None
) -> Image.Image:
    """The upright photo under the heat for `label`, or the top class, with a legend."""
    from edge_runtime.explanation import from_maps
    from edge_runtime.figure import draw_figure

    return draw_figure(photo, prediction, from_maps(prediction, label))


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
