"""Large inputs for the scaling benchmark. They are slow to make, so they are kept."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.photos import as_a_phone_takes_it
from edge_runtime.diagnoses import DIAGNOSES
from edge_runtime.model_file.store import cache_key
from edge_runtime.support.spreadsheets import writing_csv

# The suffix, and how Pillow saves it.
FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    "JPEG": ("jpg", {"quality": 92}),
    "JPEG, progressive": ("jpg", {"quality": 92, "progressive": True}),
    "PNG": ("png", {"compress_level": 1}),
    "WebP": ("webp", {"quality": 85, "method": 0}),
    "AVIF": ("avif", {"quality": 60, "speed": 10}),
    "TIFF": ("tif", {"compression": "tiff_lzw"}),
    "HEIC": ("heic", {"quality": 50, "enc_params": {"preset": "ultrafast"}}),
    "DICOM, uncompressed": ("dcm", {}),
}


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, a file or a folder, written whole if it is not there yet."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, path.name))
            Path(scratch, path.name).rename(path)
    return path


def in_format(photo: Path, name: str, megapixels: float | None, keep: Path) -> Path:
    """The photo enlarged to `megapixels`, or with None reduced to 224 px."""
    suffix, options = FORMATS[name]

    def write(path: Path) -> None:
        with Image.open(photo) as original:
            rgb = original.convert("RGB")
        image = as_a_phone_takes_it(rgb, megapixels) if megapixels else rgb.resize((224, 224))
        _save(image, path, options)

    return kept(keep / f"{cache_key(photo.read_bytes(), name, megapixels)}.{suffix}", write)


def _save(image: Image.Image, path: Path, options: dict[str, Any]) -> None:
    if path.suffix == ".heic":
        import pillow_heif

        pillow_heif.from_pillow(image).save(path, **options)
    elif path.suffix == ".dcm":
        import pydicom

        dataset = pydicom.Dataset()
        dataset.SOPClassUID = pydicom.uid.DermoscopicPhotographyImageStorage
        dataset.set_pixel_data(np.asarray(image), "RGB", 8)
        dataset.save_as(path, enforce_file_format=True)
    else:
        image.save(path, **options)


def folder_of(photos: Sequence[Path], count: int, keep: Path) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir()
        _link(photos, [folder / f"{number}.jpg" for number in range(count)])

    return kept(keep / f"{count}-{cache_key([photo.read_bytes() for photo in photos])}", write)


def with_table(photo: Path, count: int, folder: Path) -> None:
    """Laid out like HAM10000, with four images for every three lesions."""
    header = ["lesion_id", "image_id", "dx", "dx_type", "age", "sex", "localization", "dataset"]
    labels, names = list(DIAGNOSES), [f"ISIC_{number:07}" for number in range(count)]
    with writing_csv(folder / "metadata.csv", header) as write_row:
        for number, name in enumerate(names):
            lesion = number * 3 // 4
            about = [str(5 * (lesion % 18)), ("female", "male")[lesion % 2], "back", "clinic"]
            write_row([f"L{lesion}", name, labels[lesion % len(labels)], "histo", *about])
    _link([photo], [folder / f"{name}.jpg" for name in names])


def in_class_folders(photo: Path, count: int, folder: Path) -> None:
    """With no ISIC names, so that each image is known by its bytes, which all differ."""
    content = photo.read_bytes()
    for label in DIAGNOSES:
        (folder / label).mkdir(parents=True)
    for number, label in zip(range(count), cycle(DIAGNOSES)):
        (folder / label / f"{number}.jpg").write_bytes(content + str(number).encode())


def _link(photos: Sequence[Path], names: Sequence[Path]) -> None:
    """Copies in turn, as hard links, of which a file system allows a file only so many."""
    copies = len(photos) * (1 + len(names) // 10_000)
    for number, name in enumerate(names):
        if number < copies:
            shutil.copyfile(photos[number % len(photos)], name)
        else:
            os.link(names[number % copies], name)


LAYOUTS = {"with a table": with_table, "in class folders": in_class_folders}
