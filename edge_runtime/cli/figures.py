"""What `infer --explain` writes."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from edge_runtime.answers.prediction import Prediction
from edge_runtime.classifier import Classifier
from edge_runtime.cli.results import Answer, Result
from edge_runtime.companion import open_companion
from edge_runtime.errors import EdgeDermError, PhotoError
from edge_runtime.explanation import Explainer
from edge_runtime.figure import LONGEST_SIDE, draw_figure
from edge_runtime.photo import PhotoSource
from edge_runtime.photo.folders import OVERLAY_SUFFIX, SHAP_SUFFIX
from edge_runtime.photo.sources import KeptPhoto
from edge_runtime.support.extras import require_extra
from edge_runtime.support.files import replacing
from edge_runtime.support.parallel import map_ahead

METHODS = ("gradcam", "shap")
_MAX_STEM_BYTES = 200
_QUICK_PNG: dict[str, Any] = {"compress_level": 1, "compress_type": zlib.Z_HUFFMAN_ONLY}


class FigureWriter:
    """Photos that share a name do not overwrite each other's figures."""

    def __init__(
        self,
        classifiers: Sequence[Classifier],
        methods: str,
        folder: Path,
        *,
        label: str | None,
        companion: bool,
        budget: int | None,
        seed: int,
    ) -> None:
        self.methods = [method.strip().lower() for method in methods.split(",")]
        if not set(self.methods) <= set(METHODS):
            raise EdgeDermError(f"--explain {methods}: give gradcam, shap or gradcam,shap")
        if label not in (None, *(labels := classifiers[-1].info.labels)):
            raise EdgeDermError(f"--label {label}: the model has {', '.join(labels)}")
        if "shap" in self.methods:
            require_extra("explain", "SHAP")
        self._explainers = {
            classifier.info.name: Explainer(
                classifier,
                gradcam="gradcam" in self.methods,
                shap="shap" in self.methods,
                companion=open_companion(classifier) if companion else None,
                budget=budget,
                seed=seed,
                progress=True,
            )
            for classifier in classifiers
        }
        self._folder, self._label, self._threads = (
            folder,
            label,
            classifiers[0].runner.batch_threads,
        )
        self._numbers: dict[str, count[int]] = {}
        self._taken: set[str] = set()

    @staticmethod
    def keeping(photo: PhotoSource) -> PhotoSource:
        return KeptPhoto(photo, LONGEST_SIDE)

    def added_to(self, results: Iterable[Result]) -> Iterator[Result]:
        """Write each answer's figure. A refused photo has no diagnosis to explain."""

        def named(result: Result) -> tuple[Result, Path | None]:
            if isinstance(result, PhotoError) or result.prediction.top is None:
                return result, None
            return result, self._reserve(result.prediction.image)

        def written(job: tuple[Result, Path | None]) -> Result:
            result, path = job
            if path is None or isinstance(result, PhotoError):
                return result
            prediction, extra, photo = result
            try:
                return Answer(prediction, extra | self._write(path, photo, prediction), photo)
            except PhotoError as error:
                return error

        if "shap" in self.methods:  # It keeps every thread busy by itself.
            return map(written, map(named, results))
        return map_ahead(written, map(named, results), self._threads)

    def _reserve(self, image: str) -> Path:
        """Called in input order, so that the same run gives the same names."""
        stem = "stdin" if image == "-" else Path(image).stem.strip("<>")
        stem = stem.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")
        numbers = self._numbers.setdefault(stem.casefold(), count(1))
        names = (stem if number == 1 else f"{stem}-{number}" for number in numbers)
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return self._folder / (name + (SHAP_SUFFIX if "shap" in self.methods else OVERLAY_SUFFIX))

    def _write(self, path: Path, photo: PhotoSource, prediction: Prediction) -> dict[str, Any]:
        """Returns the keys that join the answer."""
        explanation = self._explainers[prediction.model].explain(photo, prediction, self._label)
        with replacing(path) as scratch:
            draw_figure(photo, prediction, explanation).save(scratch, "PNG", **_QUICK_PNG)
        return dict.fromkeys(self.methods, str(path)) | {"explanation": explanation.to_dict()}
