"""Photo in, prediction out."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import perf_counter

from edge_runtime.engine import CachedEngine, Engine
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.model_file import read_info
from edge_runtime.model_store import DEFAULT_MODEL, find_model
from edge_runtime.parallel import map_ahead, usable_cores
from edge_runtime.photo import PhotoSource, name_of, prepare
from edge_runtime.prediction import FrozenDict, Prediction, Timing
from edge_runtime.self_test import pattern

MAX_THREADS = 256
_DEFAULT_THREAD_CAP = 4
# Up to this size a copy of the model for each thread costs little, and beats sharing one,
# and packing its weights is quicker than checking a cache of them.
_SMALL_MODEL_BYTES = 20_000_000


class Classifier:
    """A model, by name or path, checked and ready. Threads may share it.

    With `cache`, a large model keeps its packed weights in the model store for the next start.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        cache: bool = True,
    ) -> None:
        if threads is not None and not 1 <= threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
        self.path = find_model(model).absolute()
        self.info = read_info(self.path)
        self.threads = threads or min(usable_cores(), _DEFAULT_THREAD_CAP)
        self._is_large = self.path.stat().st_size > _SMALL_MODEL_BYTES
        try:
            self._engine = self._load(cache)
            outputs = self._engine.run(pattern(self.info.input_size))
        except (KeyError, RuntimeError, ValueError) as error:
            raise ModelError(f"{self.path}: LiteRT cannot run this model ({error})") from error
        if len(outputs.probabilities) != len(self.info.labels):
            raise ModelError(f"{self.path}: the model's labels do not match its outputs")
        if not self.info.self_test.accepts(outputs):
            raise ModelError(f"{self.path}: the model fails its self-test on this machine")

    def predict(self, photo: PhotoSource) -> Prediction:
        """Classify a path, a file's bytes or a uint8 RGB array. Raises `PhotoError`."""
        return self._predict(photo, self._engine)

    def predict_many(self, photos: Iterable[PhotoSource]) -> Iterator[Prediction | PhotoError]:
        """An answer or an error for each photo, in order, on all threads and in flat memory."""
        engine_for_thread = self._engines_for_batch()

        def attempt(photo: PhotoSource) -> Prediction | PhotoError:
            try:
                return self._predict(photo, engine_for_thread())
            except PhotoError as error:
                return PhotoError(error.name, error.cause)  # Without the frames and their pixels.

        return map_ahead(attempt, photos, self.threads)

    def _load(self, cache: bool) -> Engine | CachedEngine:
        if cache and self._is_large:
            from edge_runtime.weight_cache import with_packed_weights

            load = partial(CachedEngine, self.path, self.threads)
            if engine := with_packed_weights(self.path, load):
                return engine
        return Engine(self.path, self.threads)

    def _engines_for_batch(self) -> Callable[[], Engine | CachedEngine]:
        if self.threads == 1 or self._is_large:
            return lambda: self._engine
        own = threading.local()

        def engine() -> Engine:
            if not hasattr(own, "engine"):
                own.engine = Engine(self.path, threads=1)
            return own.engine

        return engine

    def _predict(self, photo: PhotoSource, engine: Engine | CachedEngine) -> Prediction:
        started = perf_counter()
        pixels = prepare(photo, self.info.input_size)
        decoded = perf_counter()
        outputs = engine.run(pixels)
        inferred = perf_counter()

        probabilities = dict(zip(self.info.labels, outputs.probabilities.tolist(), strict=True))
        malignant = [probabilities[label] for label in self.info.malignant]
        malignant_probability = min(1.0, sum(malignant)) if malignant else None
        outputs.class_maps.flags.writeable = False
        seconds = (decoded - started, inferred - decoded, perf_counter() - started)
        return Prediction(
            image=name_of(photo),
            model=self.info.name,
            backend="cpu",
            top=max(probabilities, key=probabilities.__getitem__),
            probabilities=FrozenDict(probabilities),
            malignant_probability=malignant_probability,
            triage=self.info.thresholds.triage(malignant_probability),
            flags=(),
            timing_ms=Timing(*(1000 * part for part in seconds)),
            class_maps=outputs.class_maps,
        )
