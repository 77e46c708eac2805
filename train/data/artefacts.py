"""What lies on the skin or in the frame besides the lesion, drawn alike for every class."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edge_runtime.photo import Pixels

_FINENESS = 2
"""Marks are drawn this much larger, and averaged down for smooth edges."""
_INKS = ((70, 40, 130), (40, 50, 140), (100, 50, 140), (30, 30, 40), (30, 90, 80))


def with_artefacts(pixels: Pixels, random: np.random.Generator, chance: float) -> Pixels:
    for add in (with_ink, with_hair, off_centre, with_ruler):
        if random.random() < chance:
            pixels = add(pixels, random)
    return pixels


def with_hair(pixels: Pixels, random: np.random.Generator, hairs: int | None = None) -> Pixels:
    mask, draw = _blank_mask(pixels)
    along = np.linspace(0, 1, 16)[:, None]
    for _ in range(hairs or int(2 ** random.uniform(1, 5))):
        start, bend, end = mask.width * (random.random(2) + random.normal(0, 0.3, (3, 2)))
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        strength, width = int(random.integers(140, 256)), int(random.integers(1, 4))
        draw.line(curve.ravel().tolist(), strength, width)
    is_grey = random.random() < 0.15
    colour = np.full(3, 215) if is_grey else random.uniform(10, 90) * np.array([1, 0.75, 0.6])
    return _painted(pixels, mask, colour)


def with_ink(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """A surgeon's ring, or dots, around the middle."""
    mask, draw = _blank_mask(pixels)
    centre = mask.width * random.normal(0.5, 0.03, 2)
    reach = mask.width * random.uniform(0.36, 0.55, 2)
    width, strength = int(mask.width * random.uniform(0.015, 0.07)), int(random.integers(110, 240))
    if random.random() < 0.5:
        start = random.uniform(0, 360)
        end = start + min(360, random.uniform(90, 600))
        draw.arc([*(centre - reach), *(centre + reach)], start, end, strength, width)
    else:
        for angle in random.uniform(0, 2 * np.pi, random.integers(1, 7)):
            dot = centre + reach * (np.cos(angle), np.sin(angle))
            draw.ellipse([*(dot - width), *(dot + width)], strength)
    mask = mask.filter(ImageFilter.BoxBlur(random.uniform(0, 4)))
    return _painted(pixels, mask, random.choice(_INKS) * random.uniform(0.7, 1.4))


def with_ruler(pixels: Pixels, random: np.random.Generator) -> Pixels:
    mask, draw = _blank_mask(pixels)
    side = mask.width
    row, step, tick = side * random.uniform((0.72, 0.015, 0.015), (0.95, 0.07, 0.05))
    first, last = side * random.uniform((0, 0.55), (0.4, 1))
    for number, column in enumerate(np.arange(first, last, step)):
        draw.line([column, row, column, row + tick * (1 + (number % 5 == 0))], 230, 2)
    if random.random() < 0.5:
        draw.line([first, row, last, row], 230, 2)
    mask = mask.rotate(90 * int(random.integers(4)))
    return _painted(pixels, mask, np.full(3, random.choice([20, 20, 240])))


def off_centre(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """As from further away: smaller, and anywhere on skin of the colour of its own edge."""
    side = len(pixels)
    size = int(side * random.uniform(0.5, 0.85))
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    skin = np.quantile(edge, 0.6, axis=0) + random.normal(0, 2, (side, side, 1))
    ground = Image.fromarray(skin.clip(0, 255).astype(np.uint8))
    ramp = np.interp(np.arange(size) / (size - 1), (0, 0.1, 0.9, 1), (0, 1, 1, 0))
    feathered = Image.fromarray((255 * np.outer(ramp, ramp)).astype(np.uint8))
    left, top = random.integers(side - size + 1, size=2).tolist()
    ground.paste(Image.fromarray(pixels).resize((size, size)), (left, top), feathered)
    return np.asarray(ground)


def _blank_mask(pixels: Pixels) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    mask = Image.new("L", (_FINENESS * pixels.shape[1], _FINENESS * len(pixels)))
    return mask, ImageDraw.Draw(mask)


def _painted(pixels: Pixels, mask: Image.Image, colour: np.ndarray) -> Pixels:
    image = Image.fromarray(pixels).copy()
    image.paste(tuple(colour.clip(0, 255).astype(int).tolist()), mask=mask.reduce(_FINENESS))
    return np.asarray(image)
