"""Random changes that leave the diagnosis alone: drawn with NumPy, applied on the device."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from keras import ops

from train.backends import Tensor
from train.data.distortions import as_jpeg
from train.recipes import Recipe

_JPEG_QUALITIES = (25, 90)


class Changes(NamedTuple):
    """A row for each image."""

    warp: Tensor
    colour: Tensor
    contrast: Tensor
    sharpness: Tensor
    noise: Tensor
    vignette: Tensor | None


def draw_changes(
    random: np.random.Generator, count: int, recipe: Recipe, side: int, view_side: int
) -> Changes:
    """For views of `view_side` pixels, from images of `side`."""

    def sometimes(low: float, high: float) -> Tensor:
        return random.uniform(low, high, count) * (random.random(count) < recipe.change_chance)

    def around_one(limit: float) -> Tensor:
        return 1 + sometimes(-limit, limit)[:, None, None]

    # Cameras and resizing filters differ in noise, sharpness, saturation, contrast and colour.
    saturation = around_one(recipe.saturation)
    gains = around_one(recipe.brightness) * np.dstack([around_one(recipe.tint) for _ in range(3)])
    changes = (
        _warps(random, count, recipe, side, view_side),
        (saturation * np.eye(3) + (1 - saturation) / 3) * gains,
        around_one(recipe.contrast),
        sometimes(-recipe.blur, recipe.sharpen),
        sometimes(0, recipe.noise),
        _vignettes(random, count, recipe.vignette) if recipe.vignette else None,
    )
    return Changes(*(None if rows is None else rows.astype(np.float32) for rows in changes))


def draw_grain(random: np.random.Generator, side: int) -> Tensor:
    """One field of noise serves a whole batch, and sets the size of its views."""
    return random.standard_normal((side, side, 3), np.float32)


def compress_some(random: np.random.Generator, images: Tensor, chance: float) -> Tensor:
    qualities = random.integers(*_JPEG_QUALITIES, len(images))
    chosen = random.random(len(images)) < chance
    triples = zip(images, qualities.tolist(), chosen, strict=True)
    return np.stack([as_jpeg(image, quality) if yes else image for image, quality, yes in triples])


def warped(pixels: Tensor, changes: Changes, side: int) -> Tensor:
    """Bilinear, with the image mirrored beyond its edges."""
    count, size = pixels.shape[:2]
    steps, warp = np.arange(side, dtype=np.float32), changes.warp[:, :, None, None]
    x, y = (warp[:, i] * steps + warp[:, i + 1] * steps[:, None] + warp[:, i + 2] for i in (0, 3))
    firsts = np.arange(count, dtype=np.int32)[:, None, None] * size
    rows = ops.reshape(pixels, (-1, 3))
    total = 0
    for (row, down), (column, across) in product(_neighbours(y, size), _neighbours(x, size)):
        corner = ops.take(rows, (firsts + row) * size + column, axis=0)
        total += (down * across)[..., None] * ops.cast(corner, "float32")
    return total


def _neighbours(places: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The pixel before each place and the one after, with their weights."""
    before = ops.floor(places)
    for index, weight in ((before, 1 + before - places), (before + 1, places - before)):
        index -= 2 * size * ops.floor(index / (2 * size))
        yield ops.cast(ops.minimum(index, 2 * size - 1 - index), "int32"), weight


def apply_changes(pixels: Tensor, changes: Changes, grain: Tensor) -> Tensor:
    """uint8 images to float views from 0 to 255."""
    count, side = pixels.shape[0], grain.shape[0]
    x = warped(pixels, changes, side)
    x += changes.noise[:, None, None, None] * grain
    x += changes.sharpness[:, None, None, None] * (x - ops.average_pool(x, 3, 1, "same"))
    flat = ops.reshape(x, (count, side * side, 3))
    mean = ops.mean(flat[:, ::37], axis=1, keepdims=True)
    colour, contrast = changes.colour, changes.contrast
    flat = flat @ (colour * contrast) + (mean @ colour) * (1 - contrast)
    if changes.vignette is not None:
        axis = np.linspace(-1, 1, side, dtype=np.float32)
        radius = np.hypot(axis, axis[:, None]).reshape(1, -1, 1)
        clear, fade, depth = (changes.vignette[:, index, None, None] for index in range(3))
        flat *= 1 - depth * ops.clip((radius - clear) / fade, 0, 1)
    return ops.reshape(ops.clip(flat, 0, 255), (count, side, side, 3))


def _vignettes(random: np.random.Generator, count: int, chance: float) -> Tensor:
    """Where darkening starts, its width and its depth: a lens's soft shade, or a tube's rim."""
    soft = random.uniform((0.3, 0.5, 0.2), (0.9, 1.0, 0.8), (count, 3))
    rim = random.uniform((0.85, 0.02, 0.85), (1.3, 0.2, 1.0), (count, 3))
    rows = np.where(random.random((count, 1)) < 0.5, soft, rim)
    rows[:, 2] *= random.random(count) < chance
    return rows


def _warps(
    random: np.random.Generator, count: int, recipe: Recipe, side: int, view_side: int
) -> Tensor:
    """From a place in the view to one in the image, as Keras's projective transforms."""
    # Resampling blurs, so the images that are left alone are exactly mirrored at most.
    moved = random.random(count) < recipe.change_chance
    angle = np.radians(random.uniform(-recipe.rotation, recipe.rotation, count)) * moved
    zoom = random.uniform(-1, 0.5, count) * recipe.crop + np.log(side / view_side) / 2
    stretch = random.uniform(-0.5, 0.5, count) * recipe.crop
    shift = random.uniform(-1, 1, (count, 2)) * recipe.crop * view_side / 3 * moved[:, None]
    scale = np.exp(np.stack([zoom + stretch, zoom - stretch], axis=1) * moved[:, None])
    scale *= random.choice([-1, 1], (count, 2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn.transpose(2, 0, 1) * scale[:, None, :]
    offset = (side - 1) / 2 - matrix.sum(axis=2) * (view_side - 1) / 2 + shift
    return np.hstack([np.dstack([matrix, offset]).reshape(count, 6), np.zeros((count, 2))])
