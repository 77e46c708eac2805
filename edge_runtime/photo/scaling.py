"""Scale a picture to the same pixels in every release of Pillow, a strip at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from PIL import Image

from edge_runtime.photo.colour import with_plain_channels

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Size: TypeAlias = tuple[int, int]

_FILTER = Image.Resampling.HAMMING
_STRIP_PIXELS = 1_000_000


class Raster(NamedTuple):
    """Decoded pixels, left in whatever holds them: a whole copy would double the cost."""

    size: Size
    rows: Callable[[int, int], Image.Image]
    """From the first, up to the second."""
    extent: tuple[float, float] | None = None
    """Without the padded edge of a JPEG that was decoded at reduced scale."""


def of_image(image: Image.Image, extent: tuple[float, float] | None = None) -> Raster:
    def rows(top: int, bottom: int) -> Image.Image:
        return image if bottom - top == image.height else image.crop((0, top, image.width, bottom))

    return Raster(image.size, rows, extent)


def of_array(pixels: NDArray[np.uint8]) -> Raster:
    size = (pixels.shape[1], len(pixels))
    return Raster(size, lambda top, bottom: Image.fromarray(pixels[top:bottom]))


def scaled(raster: Raster, size: Size, left_to_filter: int = 3) -> Image.Image:
    """Step by step, since Pillow's releases round differently when they choose the steps.

    Blocks are averaged first, until a shrinking of at least `left_to_filter` remains.
    """
    (width, height), lines = raster.extent or raster.size, raster.size[1]
    if 0 < height - size[1] <= 1:  # HAM10000 at half scale: dropping a row saves a whole pass.
        height = lines = size[1]
    across, down = (_block_side(s / left_to_filter) for s in (width / size[0], height / size[1]))
    if across * down > 1:
        width, lines = int(width / across), int(height / down)  # Whole blocks only.
        height = lines

    def narrowed(top: int, bottom: int) -> Image.Image:
        strip = with_plain_channels(raster.rows(top * down, bottom * down))
        if across * down > 1:
            strip = strip.reduce((across, down), (0, 0, int(width) * across, strip.height))
        return strip.resize((size[0], strip.height), _FILTER, (0, 0, width, strip.height))

    step = max(1, _STRIP_PIXELS // (raster.size[0] * down))
    narrow = narrowed(0, min(step, lines))
    if lines > step:
        narrow = narrow.crop((0, 0, size[0], lines))
        for top in range(step, lines, step):
            narrow.paste(narrowed(top, min(top + step, lines)), (0, top))
    return narrow.resize(size, _FILTER, (0, 0, size[0], height))


def _block_side(shrinking: float) -> int:
    """How many pixels to average before the filter: a power of two, whose mean has one rounding."""
    return 1 << int(shrinking / 2).bit_length()
