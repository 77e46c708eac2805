"""The photos that are timed and scored."""

import hashlib
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from benchmarks.analysis.scoring import unseen_samples
from benchmarks.photos import photos_in, spread
from benchmarks.results import Explanation, Workload
from benchmarks.sweep.configurations import Model
from edge_runtime.datasets import Reading, Sample
from edge_runtime.datasets.pixels import read_pixels
from edge_runtime.model_file import read_split
from edge_runtime.photo import prepare_and_measure
from edge_runtime.support.progress import track
from train.cli import read_and_report
from train.synthetic import HEIGHT, WIDTH, draw_lesion, save_photo

_MOST_PHOTOS = 16


def samples_to_score(
    data: Path, models: Sequence[Model], most: int | None, reading: Reading
) -> list[Sample]:
    splits = [read_split(model.path) for model in models]
    dataset = read_and_report(data, reading=reading)
    samples = unseen_samples(dataset, splits, [model.info for model in models])[:most]
    # A bad photo fails now, and not after the timing.
    deque(track(read_pixels(samples, 8, "whole"), "Checking the photos", len(samples)), maxlen=0)
    return samples


def choose_photos(
    given: Path | None, samples: Sequence[Sample], explanation: Explanation, scratch: Path
) -> tuple[list[Path], Workload]:
    """The user's photos, or else some of the labelled ones, or else generated ones."""
    if given is None and not samples:
        photos = [scratch / f"{label}.jpg" for label in ("mel", "nv")]
        for photo in photos:
            save_photo(draw_lesion(photo.stem, seed=0), photo)
        # Not a digest of the bytes, which change with the JPEG library.
        return photos, Workload(f"generated {WIDTH}x{HEIGHT} JPEGs", "generated", explanation)
    if given is None:
        photos = [sample.path for sample in samples[:_MOST_PHOTOS]]
    else:
        photos = spread(photos_in(given), _MOST_PHOTOS) if given.is_dir() else [given]
    shortest = min(
        prepare_and_measure(photo, 8).short_side for photo in photos
    )  # A bad one fails now.
    digest = hashlib.sha256()
    for photo in photos:
        digest.update(photo.read_bytes())
    kilobytes = sum(photo.stat().st_size for photo in photos) / len(photos) / 1000
    title = (
        f"{len(photos)} photo{'s' * (len(photos) > 1)} of {kilobytes:,.0f} kB on average, "
        f"{shortest:,} px or more a side"
    )
    return photos, Workload(title, digest.hexdigest()[:16], explanation)
