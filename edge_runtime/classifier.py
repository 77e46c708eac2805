"""Photo in, prediction out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from time import perf_counter
from typing import TypeAlias, cast

import numpy as np

from edge_runtime.answers.flips import mean_over_flips
from edge_runtime.answers.patient import Patient
from edge_runtime.answers.prediction import Prediction, Timing
from edge_runtime.answers.verdict import (
    combine,
    flags_for,
    photo_type_for,
    scores_for,
    verdict,
    with_patient,
)
from edge_runtime.engines.outputs import Outputs
from edge_runtime.engines.runner import Runner
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.model_file import read_info
from edge_runtime.model_file.store import DEFAULT_MODEL, find_model
from edge_runtime.photo import PhotoSource, Pixels, prepare_and_measure
from edge_runtime.photo.folders import pictures_at
from edge_runtime.photo.framing import placed
from edge_runtime.photo.sources import NamedPhoto, is_source, name_of
from edge_runtime.support.parallel import map_ahead, usable_cores

MAX_THREADS = 256
Photos: TypeAlias = "str | os.PathLike[str] | Iterable[PhotoSource | PhotoError]"


def default_threads() -> int:
    return min(usable_cores(), 4)


def each_of(photos: Photos) -> Iterable[PhotoSource | PhotoError]:
    if isinstance(photos, (str, os.PathLike)):
        return pictures_at(os.fspath(photos))
    is_stack = isinstance(photos, np.ndarray) and photos.ndim == 4
    # Iterating over one photo would give its bytes, lines or rows.
    return [cast("PhotoSource", photos)] if is_source(photos) and not is_stack else photos


class Classifier:
    """A model, by name or path, checked and ready. Threads may share it.

    With `cache`, what makes the next start quicker is kept in the model store. With `flips`, the
    probabilities and maps are the mean of four mirrored views.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        delegate: str | os.PathLike[str] = "auto",
        delegate_options: Mapping[str, str] | None = None,
        cache: bool = True,
        flips: bool = False,
    ) -> None:
        if threads is not None and not 1 <= threads <= MAX_THREADS:
            raise ValueError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
        self.path = find_model(model).absolute()
        self.info = read_info(self.path)
        self.threads = threads or default_threads()
        self.flips = flips
        self.runner = Runner(
            self.path, self.info, self.threads, os.fspath(delegate), delegate_options or {}, cache
        )

    def predict(self, photo: PhotoSource, *, name: str | None = None) -> Prediction:
        """Classify a path, bytes, an open file, a PIL image or an array. Raises `PhotoError`."""
        named = photo if name is None else NamedPhoto(name, photo)
        return self._predict(named, self.runner.engine.run)

    def predict_many(self, photos: Photos) -> Iterator[Prediction | PhotoError]:
        """An answer or an error for each photo, in order, on all threads and in flat memory.

        A path stands for the photos in that folder.
        """
        engine_for_thread = self.runner.engines_for_batch()

        def attempt(photo: PhotoSource | PhotoError) -> Prediction | PhotoError:
            if isinstance(photo, PhotoError):
                return photo
            if not is_source(photo):
                return PhotoError(f"<{type(photo).__name__}>", "this is no kind of photo")
            try:
                return self._predict(photo, engine_for_thread().run)
            except PhotoError as error:
                return PhotoError(error.name, error.cause)  # Without the frames and their pixels.

        return map_ahead(attempt, each_of(photos), self.runner.batch_threads)

    def combine(
        self, answers: Iterable[Prediction | PhotoError], *, incomplete: bool = False
    ) -> Prediction:
        """One answer for several photos of one lesion. The most urgent photo sets the triage.

        An unreadable one holds it at `review` or above. If all are, the first error is raised.
        """
        results = list(answers)
        answered = [result for result in results if isinstance(result, Prediction)]
        if results and isinstance(results[0], PhotoError) and not answered:
            raise results[0]
        return combine(self.info, answered, incomplete=incomplete or len(answered) < len(results))

    def with_patient(self, answer: Prediction, patient: Patient) -> Prediction:
        """The answer for a photo or a lesion, given what is known of the patient."""
        return with_patient(self.info, answer, patient)

    def _predict(self, photo: PhotoSource, run: Callable[[Pixels], Outputs]) -> Prediction:
        info, started = self.info, perf_counter()
        pixels, box, short_side = prepare_and_measure(photo, info.input_size, info.framing)
        decoded = perf_counter()
        outputs = mean_over_flips(run, pixels) if self.flips else run(pixels)
        inferred = perf_counter()

        measures = [] if outputs.checks is None else outputs.checks.tolist()
        if len(measures) != len(info.checks) + bool(info.close_ups):
            raise ModelError(f"{self.path}: the model's checks do not match its outputs")
        scores = dict(zip(info.labels, scores_for(info, outputs.probabilities), strict=True))
        # No heat is better than heat in the wrong place.
        if info.maps_from_companion or not info.has_maps:
            outputs.class_maps[...] = 0
        class_maps = placed(outputs.class_maps, box)
        class_maps.flags.writeable = False
        branch_maps = {}
        if outputs.branch_maps is not None:
            joined = placed(outputs.branch_maps, box)
            joined.flags.writeable = False
            parts = np.split(joined, len(info.branches), axis=-1)
            branch_maps = dict(zip(info.branches, parts, strict=True))
        flags = flags_for(info, measures, short_side)
        fields = verdict(info, scores, flags, photo_type_for(info, measures))
        seconds = (decoded - started, inferred - decoded, perf_counter() - started)
        return Prediction(
            image=name_of(photo),
            model=info.name,
            backend=self.runner.backend,
            whole_graph=self.runner.whole_graph,
            timing_ms=Timing(*(1000 * part for part in seconds)),
            class_maps=class_maps,
            branch_maps=branch_maps,
            **fields,
        )
