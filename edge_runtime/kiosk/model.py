"""The classifier, kept at arm's length: when it fails or hangs, the case still goes to a human."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, get_args

from edge_runtime.answers.patient import Patient
from edge_runtime.answers.prediction import Prediction
from edge_runtime.answers.triage import PhotoType
from edge_runtime.answers.verdict import in_context
from edge_runtime.classifier import Classifier
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.logs import log, log_fault
from edge_runtime.kiosk.records import MODEL_FAILED, Assessment, Grid
from edge_runtime.kiosk.settings import Settings
from edge_runtime.model_file import graph_identity
from edge_runtime.model_file.store import find_model

_WORKERS = 2  # One decodes while the other runs the model.


def version_of(path: Path) -> str:
    return hashlib.sha256(graph_identity(path)).hexdigest()[:12]


class Model:
    def __init__(self, settings: Settings) -> None:
        self._seconds = settings.model_seconds
        self._workers = ThreadPoolExecutor(_WORKERS, "model")
        self.classifier: Classifier | None = None
        self.version = ""
        self.is_working = False
        """Whether the last call gave an answer."""
        path = find_model(settings.model)
        if not path.is_file():
            raise ModelError(f"{path}: no such file")
        try:
            self.classifier = Classifier(
                path,
                threads=settings.threads,
                delegate=settings.delegate,
                delegate_options=settings.delegate_options,
            )
        except ModelError as error:
            log.error("%s\nCases are taken without the model, and all go to a clinician.", error)
        else:
            self.version, self.is_working = version_of(path), True

    @property
    def photo_types(self) -> tuple[PhotoType, ...]:
        """What patients are asked for. With no model, a clinician takes either."""
        return self.classifier.info.photo_types if self.classifier else get_args(PhotoType)

    def photo_type_of(self, prediction: Prediction | None) -> PhotoType | None:
        """None for a photo with no answer, unless only one kind is asked for."""
        asked = self.photo_types[0] if len(self.photo_types) == 1 else None
        return (prediction.photo_type if prediction else None) or asked

    def submit(self, photo: IO[bytes]) -> Future[Prediction]:
        """The photo is read when its turn comes, so that a line of waiting ones takes no memory."""
        return self._workers.submit(self._predict, photo)

    def attempt(self, photo: IO[bytes]) -> Prediction | None:
        future = self.submit(photo)
        try:
            return future.result(self._seconds)
        except (PhotoError, RefusedError):
            return None
        except Exception as error:
            future.cancel()
            self._failed(error)
            return None

    def assess(self, predictions: Sequence[Prediction | None], patient: Patient) -> Assessment:
        answers = [prediction for prediction in predictions if prediction is not None]
        if self.classifier is None or not answers:
            return Assessment("unassessable", [MODEL_FAILED])
        is_partial = len(answers) < len(predictions)
        whole = self.classifier.combine(answers, incomplete=is_partial)
        whole = in_context(self.classifier.info, whole, patient)
        return Assessment(
            triage=whole.triage,
            flags=[*whole.flags, *[MODEL_FAILED] * is_partial],
            model=whole.model,
            model_version=self.version,
            top=whole.top,
            probabilities=dict(whole.probabilities) if whole.probabilities else None,
            malignant_probability=whole.malignant_probability,
            candidates=list(whole.candidates) if whole.candidates else None,
            context=list(whole.context),
            photos_alone=whole.photos_alone.in_brief() if whole.photos_alone else None,
        )

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _predict(self, photo: IO[bytes]) -> Prediction:
        if self.classifier is None:
            raise RefusedError(503, "no_model")
        try:
            prediction = self.classifier.predict(photo)
            if not all(map(math.isfinite, prediction.scores.values())):
                raise FloatingPointError
        except PhotoError:
            raise
        except Exception as error:
            self._failed(error)
            raise RefusedError(503, "no_model") from error
        self.is_working = True
        return prediction

    def _failed(self, error: Exception) -> None:
        self.is_working = False
        log_fault("The model failed", error)


def gradcams(prediction: Prediction | None) -> dict[str, Grid]:
    """A map for every label, as whole percentages. A refused photo gets none."""
    labels = prediction.probabilities if prediction else None
    if prediction is None or labels is None:
        return {}
    return {name: (100 * prediction.gradcam(name)).round().astype(int).tolist() for name in labels}
