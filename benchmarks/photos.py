"""Photos to time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from edge_runtime.errors import DataError
from edge_runtime.photo.folders import files_under, is_photo


def photos_in(folder: Path) -> list[Path]:
    if photos := [Path(path) for path in files_under(str(folder)) if is_photo(path)]:
        return photos
    raise DataError(f"{folder}: the folder holds no photos")


def spread(photos: Sequence[Path], count: int) -> list[Path]:
    """Up to `count` of them, from all along the list."""
    return list(photos[:: max(1, len(photos) // count)][:count])


def enlarged(photo: Path, megapixels: float, path: Path) -> Path:
    with Image.open(photo) as original:
        as_a_phone_takes_it(original.convert("RGB"), megapixels).save(path, quality=92)
    return path


def as_a_phone_takes_it(image: Image.Image, megapixels: float) -> Image.Image:
    """At 4:3. Added sensor noise keeps its file realistically large."""
    height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
    pixels, random = np.array(image.resize((height * 4 // 3, height))), np.random.default_rng(0)
    for row in pixels:
        row[:] = (row + random.normal(0, 3, (len(row), 1))).clip(0, 255)
    return Image.fromarray(pixels)
