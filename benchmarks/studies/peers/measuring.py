"""Time and score the contenders. Each function is meant for a fresh process."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.studies.peers.contenders import Contender, Peer
from benchmarks.studies.peers.runtimes import limit_tensorflow
from benchmarks.studies.peers.source import Source
from benchmarks.studies.timing import in_turns
from edge_runtime.datasets import Sample
from edge_runtime.datasets.metrics import Probabilities
from edge_runtime.support.files import replacing
from edge_runtime.support.progress import track


class Lap(NamedTuple):
    """One contender's mean times in one round, in milliseconds."""

    network: float
    photo: float
    large_photo: float


def race(
    contenders: Sequence[Contender],
    source: Source,
    threads: int,
    photos: Sequence[Path],
    large_photo: Path,
    rounds: int,
) -> dict[str, list[Lap]]:
    if any(isinstance(each, Peer) and each.file is None for each in contenders):
        limit_tensorflow(threads)
    loaded = {each.title: each.load(source, threads) for each in contenders}
    laps: dict[str, list[Lap]] = {title: [] for title in loaded}
    for title, answer in in_turns(loaded, photos[-1], rounds):
        started = perf_counter()
        network = fmean([answer(photo).network_ms for photo in photos])
        middle = perf_counter()
        answer(large_photo)
        seconds = (middle - started) / len(photos), perf_counter() - middle
        laps[title].append(Lap(network, *(1000 * part for part in seconds)))
    return laps


def kept_scores(contender: Contender, source: Source) -> dict[str, Probabilities]:
    """By image key. Scoring FM6 takes far longer than timing it, and gives the same each time."""
    if not (path := contender.scores_file(source)).exists():
        return {}
    with np.load(path) as kept:
        return dict(zip(kept["keys"].tolist(), kept["scores"], strict=True))


def score(contender: Contender, source: Source, samples: Sequence[Sample]) -> None:
    """Add to the kept scores, through the function that is timed."""
    scores, answer = kept_scores(contender, source), contender.load(source, 1)
    for sample in track([each for each in samples if each.key not in scores], contender.title):
        scores[sample.key] = answer(sample.path).probabilities
    with replacing(contender.scores_file(source)) as scratch, scratch.open("wb") as file:
        np.savez(file, keys=list(scores), scores=np.array([*scores.values()], np.float32))
