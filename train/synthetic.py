"""Draw synthetic dermoscopy, for the example photo and the tests. It shows no real person.

python -m train.synthetic lesion.jpg           one photo
python -m train.synthetic DIR --per-class 12   a data set laid out like HAM10000
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from edge_runtime.support.files import replacing
from edge_runtime.support.spreadsheets import writing_csv

Field = NDArray[np.floating]
Colour = tuple[int, int, int]

WIDTH, HEIGHT = 600, 450
DESCRIPTION = "Synthetic image drawn by edge-derm. Not a real lesion."
_DESCRIPTION_TAG = 0x010E


@dataclass(frozen=True)
class _Look:
    rim: Colour
    core: Colour
    radius: float
    irregularity: float
    structure: Literal["network", "globules", "scales", "vessels"]
    blotch: Colour | None = None


_LOOKS = {
    "akiec": _Look((214, 146, 140), (204, 120, 118), 150, 0.30, "scales"),
    "bcc": _Look((216, 156, 166), (206, 150, 170), 130, 0.18, "vessels", (104, 96, 128)),
    "bkl": _Look((178, 136, 104), (150, 114, 92), 150, 0.16, "globules"),
    "df": _Look((178, 126, 110), (232, 204, 200), 105, 0.10, "network"),
    "mel": _Look((160, 106, 80), (88, 56, 50), 165, 0.30, "network", (58, 52, 70)),
    "nv": _Look((184, 128, 98), (116, 70, 52), 125, 0.10, "network"),
    "vasc": _Look((190, 70, 104), (140, 30, 74), 90, 0.10, "globules"),
}


def draw_lesion(label: str, seed: int, centre: tuple[float, float] = (0.5, 0.5)) -> Image.Image:
    """A 600x450 lesion that looks like `label`, with its middle at a share of the frame."""
    look, random = _LOOKS[label], np.random.default_rng([seed, list(_LOOKS).index(label)])
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    distance = np.hypot((x - centre[0] * WIDTH) / 1.15, y - centre[1] * HEIGHT)
    distance /= look.radius * random.uniform(0.85, 1.1)
    distance += look.irregularity * (0.6 * _noise(random, 110) + 0.25 * _noise(random, 30))
    distance += 0.035 * _noise(random, 9)
    inside, core = _step(1 - distance, 0.07), _step(0.6 - distance, 0.16)

    pixels = _skin(random)
    pigment = _mix(np.array(look.rim, np.float32), look.core, core)
    pigment *= (1 + 0.05 * _noise(random, 28) + 0.04 * _noise(random, 8))[..., None]
    if look.blotch:
        pigment = _mix(pigment, look.blotch, 0.85 * core * _step(_noise(random, 60) - 0.2, 0.3))
    pixels = _mix(pixels, _with_structure(pigment, look, random), inside)

    pixels = _mix(pixels, (70, 48, 40), 0.7 * _strands(random, count=3, length=420, bend=0.03))
    corner = np.hypot(x / WIDTH - 0.5, y / HEIGHT - 0.5)
    pixels *= (1 - 0.5 * corner**3)[..., None]
    pixels += random.normal(0, 1.6, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def save_photo(image: Image.Image, path: Path) -> None:
    exif = Image.Exif()
    exif[_DESCRIPTION_TAG] = DESCRIPTION
    with replacing(path) as scratch:
        image.save(scratch, "JPEG", quality=92, exif=exif)


def write_dataset(folder: Path, per_class: int) -> None:
    """`per_class` lesions of each class; every fourth is photographed twice."""
    with writing_csv(folder / "metadata.csv", ["lesion_id", "image_id", "dx"]) as write_row:
        for label in _LOOKS:
            for number in range(per_class):
                lesion, image = f"synthetic_{label}_{number:03}", draw_lesion(label, number)
                views = [image, image.rotate(180)] if number % 4 == 0 else [image]
                for index, view in enumerate(views):
                    save_photo(view, folder / "images" / f"{lesion}_{index}.jpg")
                    write_row([lesion, f"{lesion}_{index}", label])


def _skin(random: np.random.Generator) -> Field:
    tone = np.array((222, 174, 164), np.float32) + random.normal(0, 4, 3).astype(np.float32)
    flush = 0.16 + 0.07 * _noise(random, 70) + 0.06 * _noise(random, 14)
    skin = _mix(tone, (208, 128, 134), flush)
    skin = _mix(skin, (190, 146, 120), 0.2 * _step(_noise(random, 7) - 0.7, 0.4))
    skin = _mix(skin, (242, 214, 210), 0.35 * _step(_noise(random, 5) - 1.7, 0.25))
    return _mix(skin, (196, 96, 108), 0.22 * _strands(random, count=24, length=60, bend=0.5))


def _with_structure(pigment: Field, look: _Look, random: np.random.Generator) -> Field:
    if look.structure == "scales":
        return _mix(pigment, (240, 222, 212), 0.7 * _step(_noise(random, 11) - 1, 0.2))
    if look.structure == "vessels":
        return _mix(pigment, (176, 44, 64), 0.8 * _strands(random, count=40, length=110, bend=0.4))
    if look.structure == "globules":
        return pigment * (1 - 0.25 * _step(_noise(random, 13) - 0.5, 0.2))[..., None]
    # A pigment network: dark lines where fine noise crosses zero, and a few dots.
    lines = np.exp(-((_noise(random, 7) / 0.5) ** 2)) * _step(_noise(random, 60) + 0.8, 0.6)
    dots = _step(_noise(random, 7) - 2, 0.15)
    return pigment * (1.06 - (0.2 * lines + 0.3 * dots)[..., None] * np.array([0.9, 1.05, 1.1]))


def _noise(random: np.random.Generator, wavelength: int) -> Field:
    """Smooth noise of about unit deviation, turned so that its grid does not show."""
    side = 760
    coarse = random.normal(0, 1.2, (side // wavelength + 2,) * 2).astype(np.float32)
    field = Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)
    left, top = (side - WIDTH) // 2, (side - HEIGHT) // 2
    return np.asarray(field.rotate(random.uniform(0, 90)))[top : top + HEIGHT, left : left + WIDTH]


def _strands(random: np.random.Generator, count: int, length: int, bend: float) -> Field:
    """Thin wandering lines: hairs or vessels."""
    canvas = Image.new("L", (2 * WIDTH, 2 * HEIGHT))
    for _ in range(count):
        heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0.01, bend, length // 5))
        steps = 10 * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        points = random.uniform(0, 1, 2) * canvas.size + np.cumsum(steps, axis=0)
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), 255, width=3)
    return np.asarray(canvas.reduce(2).filter(ImageFilter.GaussianBlur(0.6)), np.float32) / 255


def _step(field: Field, softness: float) -> Field:
    return 0.5 + 0.5 * np.tanh(field / (2 * softness))


def _mix(under: Field, over: Field | Colour, share: Field) -> Field:
    return under + (np.asarray(over, np.float32) - under) * share[..., None]


def _main(
    path: Path,
    per_class: Annotated[int, typer.Option(min=0, help="Write a data set, not one photo.")] = 0,
) -> None:
    if per_class:
        write_dataset(path, per_class)
    else:
        save_photo(draw_lesion("nv", seed=4), path)


if __name__ == "__main__":
    typer.run(_main)
