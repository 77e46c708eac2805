"""Photo in, prediction out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from time import perf_counter

import numpy as np

from edge_runtime.answers.flips import mean_over_flips
from edge_runtime.answers.prediction import Prediction, Timing
from edge_runtime.answers.verdict import combine, flags_for, photo_type_for, verdict
from edge_runtime.engines.outputs import Outputs
from edge_runtime.engines.runner import Runner
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.model_file import read_info
from edge_runtime.model_file.store import DEFAULT_MODEL, find_model
from edge_runtime.photo import PhotoSource, Pixels, name_of, prepare_and_measure
from edge_runtime.photo.framing import placed
from edge_runtime.support.parallel import map_ahead, usable_cores

MAX_THREADS = 256


def default_threads() -> int:
    return min(usable_cores(), 4)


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

    def predict(self, photo: PhotoSource) -> Prediction:
        """Classify a path, a file's bytes or a uint8 RGB array. Raises `PhotoError`."""
        return self._predict(photo, self.runner.engine.run)

    def predict_many(self, photos: Iterable[PhotoSource]) -> Iterator[Prediction | PhotoError]:
        """An answer or an error for each photo, in order, on all threads and in flat memory."""
        engine_for_thread = self.runner.engines_for_batch()

        def attempt(photo: PhotoSource) -> Prediction | PhotoError:
            try:
                return self._predict(photo, engine_for_thread().run)
            except PhotoError as error:
                return PhotoError(error.name, error.cause)  # Without the frames and their pixels.

        return map_ahead(attempt, photos, self.threads)

    def combine(self, answers: Sequence[Prediction], *, incomplete: bool = False) -> Prediction:
        """One answer for several photos of one lesion. The most urgent photo sets the triage."""
        return combine(self.info, answers, incomplete=incomplete)

    def _predict(self, photo: PhotoSource, run: Callable[[Pixels], Outputs]) -> Prediction:
        info, started = self.info, perf_counter()
        pixels, box, short_side = prepare_and_measure(photo, info.input_size, info.framing)
        decoded = perf_counter()
        outputs = mean_over_flips(run, pixels) if self.flips else run(pixels)
        inferred = perf_counter()

        measures = [] if outputs.checks is None else outputs.checks.tolist()
        if len(measures) != len(info.checks) + bool(info.close_ups):
            raise ModelError(f"{self.path}: the model's checks do not match its outputs")
        scores = dict(zip(info.labels, outputs.probabilities.tolist(), strict=True))
        if info.maps_from_companion:  # No heat is better than heat in the wrong place.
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
