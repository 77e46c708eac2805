"""What another camera, or a careless hand, does to a photo."""

import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageFilter

from edge_runtime.photo import Pixels, prepare


def with_gains(pixels: Pixels, gains: ArrayLike) -> Pixels:
    """One gain changes the exposure, and three give a colour cast."""
    return (pixels * np.asarray(gains, np.float32)).round().clip(0, 255).astype(np.uint8)


def blurred(pixels: Pixels, radius: float) -> Pixels:
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(radius)))


def as_jpeg(pixels: Pixels, quality: int) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def vignetted(pixels: Pixels, clear: float, dark: float, depth: float = 1) -> Pixels:
    """Darkening from radius `clear` to radius `dark`, where 1 touches the sides."""
    axis = np.linspace(-1, 1, len(pixels))
    shade = np.interp(np.hypot(axis, axis[:, None]), (clear, dark), (1, 1 - depth))
    return (pixels * shade[..., None]).round().astype(np.uint8)


def with_grain(pixels: Pixels, deviation: float, random: np.random.Generator) -> Pixels:
    grain = random.normal(0, deviation, (*pixels.shape[:2], 1))
    return (pixels + grain).round().clip(0, 255).astype(np.uint8)


def greyscale(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def retaken(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """The same scene, as another camera might have framed, lit and stored it."""
    side = len(pixels)
    view = np.rot90(pixels, int(random.integers(4)))[:, :: random.choice([1, -1])]
    cut = random.integers(side // 5) * random.integers(2)
    top, left = random.integers(cut + 1, size=2)
    view = prepare(view[top : top + side - cut, left : left + side - cut], side)
    view = with_gains(view, random.uniform(0.75, 1.15) * random.uniform(0.92, 1.08, 3))
    return as_jpeg(view, int(random.integers(50, 98))) if random.random() < 0.5 else view
