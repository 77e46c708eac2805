"""Generated pictures to be refused: objects, pages, noise, patterns and dry skin."""

from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from edge_runtime.photo import Pixels, prepare
from train.data.distortions import blurred, with_gains

_SIDE = 448
_LETTERS = list("abcdefghijklmnopqrstuvwxyz0123456789      ")


def other_scenes(count: int, side: int, random: np.random.Generator) -> Iterator[Pixels]:
    for draw in islice(
        cycle((_clutter, _thing, _page, _fur, _thing, _noise, _clutter, _stripes)), count
    ):
        light = random.uniform(0.6, 1) + random.uniform(0, 0.15) * _clouds(random, 2, 1)
        pixels = draw(random) * light + random.normal(0, random.uniform(0, 8), (_SIDE, _SIDE, 1))
        yield prepare(pixels.clip(0, 255).astype(np.uint8), side)


def without_dermatoscope(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """A dermatoscope removes the relief and glints of the skin's surface. This draws them back."""
    side, fineness = len(pixels), random.uniform(0.6, 1.8)
    widths = fineness * np.array([1, random.uniform(1, 2.5)])
    relief = ndimage.gaussian_filter(random.normal(0, 1, (side, side)), widths)
    relief = ndimage.rotate(relief, random.uniform(0, 180), reshape=False, order=1, mode="reflect")
    relief = relief[..., None] / relief.std()
    lit = ndimage.zoom(random.random((4, 4)), side / 4, order=1)[..., None]
    glints = (relief - random.uniform(0, 1.5)).clip(0, 2) * lit * random.uniform(0.05, 0.45)
    skin = blurred(pixels, random.uniform(0.3, 1.3)) * (1 + random.uniform(0.01, 0.06) * relief)
    gains = random.uniform(0.65, 1.05) * random.uniform((1, 0.9, 0.78), (1, 1.03, 1))
    return with_gains(skin + (255 - skin) * glints, gains)


def _colours(random: np.random.Generator, count: int) -> np.ndarray:
    """Often muted and warm, as indoor scenes are, so that colour alone gives nothing away."""
    cast = random.uniform(0, 1) * np.array([40, 0, -30])
    hues = random.normal(0, random.uniform(5, 70), (count, 3))
    return (random.uniform(20, 240, (count, 1)) + cast + hues).clip(0, 255)


def _clouds(random: np.random.Generator, cells: int, channels: int) -> np.ndarray:
    coarse = random.normal(0, 1, (channels, cells, cells)).astype(np.float32)
    smooth = (Image.fromarray(c).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for c in coarse)
    return np.dstack([np.asarray(channel) for channel in smooth])


def _clutter(random: np.random.Generator) -> np.ndarray:
    """Overlapping shapes of all sizes, which have the statistics of everyday photos."""
    ground, *colours = map(tuple, _colours(random, int(2 ** random.uniform(2, 8))).astype(int))
    canvas = Image.new("RGB", (_SIDE, _SIDE), ground)
    draw = ImageDraw.Draw(canvas)
    for index, colour in enumerate(colours):
        centre, reach = random.uniform(0, _SIDE, 2), _SIDE / 2 / np.sqrt(1 + index)
        corners = centre + random.normal(0, reach, (4, 2))
        box = [*corners.min(0), *corners.max(0)]
        shape = random.integers(4)
        if shape < 2:
            (draw.rectangle, draw.ellipse)[shape](box, colour)
        else:
            (draw.polygon, draw.line)[shape - 2](corners.ravel().tolist(), colour, width=3)
    return np.asarray(canvas) + random.uniform(0, 20) * _clouds(
        random, int(random.integers(4, 200)), 1
    )


def _thing(random: np.random.Generator) -> np.ndarray:
    """One shaded object with hard edges before a soft ground, framed as a lesion would be."""
    near, far, *colours = _colours(random, int(random.integers(3, 6)))
    haze = np.tanh(_clouds(random, int(random.integers(2, 9)), 1))
    ground = (near + far) / 2 + haze * (near - far) / 2
    canvas = Image.fromarray((ground * random.uniform(0.3, 1)).astype(np.uint8))
    draw, centre = ImageDraw.Draw(canvas), _SIDE * random.normal(0.5, 0.08, 2)
    parts, length = int(2 ** random.uniform(1, 6.5)), random.uniform(0.15, 0.45) * _SIDE
    width = random.uniform(0.03, 0.5)
    for index in range(parts):
        angle, shade = random.uniform(0, 2 * np.pi), random.uniform(0.6, 1.3)
        along = np.array([np.cos(angle), np.sin(angle)]) * length * (1 - 0.7 * index / parts)
        across = along[::-1] * (width, -width)
        corners = centre + np.array([0 * along, 0.7 * along + across, along, 0.7 * along - across])
        colour = (shade * colours[index * len(colours) // parts]).clip(0, 255).astype(int)
        draw.polygon(corners.ravel().tolist(), tuple(colour))
    return np.asarray(canvas)


def _fur(random: np.random.Generator) -> np.ndarray:
    """Also grass and leaves: dense strokes that bend together, over clutter."""
    under = ndimage.uniform_filter(_clutter(random), (15, 15, 1)).clip(0, 255)
    canvas, flow = Image.fromarray(under.astype(np.uint8)), _clouds(random, 3, 1)
    draw, length = ImageDraw.Draw(canvas), random.uniform(4, 40)
    for x, y in random.integers(_SIDE, size=(int(60_000 / length), 2)).tolist():
        angle, colour = (
            flow[y, x, 0] + random.normal(0, 0.2),
            under[y, x] * random.uniform(0.5, 1.5),
        )
        end = (x + length * np.cos(angle), y + length * np.sin(angle))
        draw.line([(x, y), end], tuple(colour.clip(0, 255).astype(int)), width=2)
    return np.asarray(canvas)


def _page(random: np.random.Generator) -> np.ndarray:
    size = int(random.integers(8, 60))
    ink, paper = sorted(map(tuple, _colours(random, 2).astype(int)))
    canvas = Image.new("RGB", (_SIDE, _SIDE), tuple(128 + value // 2 for value in paper))
    lines = ("".join(random.choice(_LETTERS, random.integers(100))) for _ in range(_SIDE // size))
    ImageDraw.Draw(canvas).text((20, 20), "\n".join(lines), ink, ImageFont.load_default(size))
    return np.asarray(canvas.rotate(random.normal(0, 6), fillcolor=paper))


def _noise(random: np.random.Generator) -> np.ndarray:
    cells, channels = int(2 ** random.uniform(4, 8.8)), random.choice([1, 3])
    return _colours(random, 1) + random.uniform(20, 90) * _clouds(random, cells, channels)


def _stripes(random: np.random.Generator) -> np.ndarray:
    """Wood, cloth and tiles."""
    y, x = np.mgrid[:_SIDE, :_SIDE]
    waves = random.normal(0, 2 ** random.uniform(-5, -1), (random.integers(1, 3), 2))
    bend = random.uniform(0, 3) * _clouds(random, 5, 1)[..., 0]
    share = np.prod([np.tanh(3 * np.sin(a * x + b * y + bend)) for a, b in waves], axis=0)
    first, second = _colours(random, 2)
    return first + (second - first) * (1 + share[..., None]) / 2
