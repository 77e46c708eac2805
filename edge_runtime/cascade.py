"""A quick model answers, and a larger one is asked only where it could raise the triage."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee
from typing import cast

from edge_runtime.answers.patient import Patient
from edge_runtime.answers.prediction import Prediction, total_timing
from edge_runtime.answers.triage import most_urgent
from edge_runtime.classifier import Classifier, Photos, each_of
from edge_runtime.errors import ModelError, PhotoError
from edge_runtime.photo import PhotoSource
from edge_runtime.photo.sources import NamedPhoto, rereadable

NEARLY_URGENT = 0.5
"""The share of the quick model's `urgent_from` from which a `review` gets a second look."""
SURE_FROM = 0.55
"""The top probability that will do instead, for a model that gives no triage of its own."""


class Cascade:
    def __init__(self, first: Classifier, second: Classifier) -> None:
        shared = [label for label in first.info.labels if label in second.info.labels]
        malignant = {*shared} & {*first.info.malignant}
        if (shared, malignant) != ([*second.info.labels], {*second.info.malignant}):
            raise ModelError(f"{second.path}: its labels are not among those of {first.path.name}")
        if first.info.name == second.info.name:  # An answer says by name which one gave it.
            raise ModelError(
                f"{second.path}: both models are named {first.info.name}; "
                "`convert` names a model after its run's folder"
            )
        self.first, self.second = first, second

    def predict(self, photo: PhotoSource, *, name: str | None = None) -> Prediction:
        photo = rereadable(photo if name is None else NamedPhoto(name, photo))
        return self._settled(photo, self.first.predict(photo))

    def predict_many(self, photos: Photos) -> Iterator[Prediction | PhotoError]:
        behind, ahead = tee(map(rereadable, cast("Iterable[PhotoSource]", each_of(photos))))
        for photo, answer in zip(behind, self.first.predict_many(ahead), strict=True):
            try:
                yield answer if isinstance(answer, PhotoError) else self._settled(photo, answer)
            except PhotoError as error:
                yield error

    def combine(
        self, answers: Iterable[Prediction | PhotoError], *, incomplete: bool = False
    ) -> Prediction:
        return self.first.combine(answers, incomplete=incomplete)

    def with_patient(self, answer: Prediction, patient: Patient) -> Prediction:
        answerer = self.second if answer.model == self.second.info.name else self.first
        return answerer.with_patient(answer, patient)

    def _is_worth_asking(self, quick: Prediction) -> bool:
        if not (quick.top and quick.photo_type in self.second.info.photo_types):
            return False
        if (risk := quick.malignant_probability) is None:
            return quick.scores[quick.top] < SURE_FROM
        urgent_from = self.first.info.rules_for(quick.photo_type).thresholds.urgent_from
        return quick.triage == "routine" or NEARLY_URGENT * urgent_from <= risk < urgent_from

    def _settled(self, photo: PhotoSource, quick: Prediction) -> Prediction:
        if not self._is_worth_asking(quick):
            return quick
        careful = self.second.predict(photo)
        timing = total_timing([quick, careful])
        if careful.top is None:
            return replace(quick if quick.triage == "urgent" else careful, timing_ms=timing)
        # Each model's thresholds have misses of their own, so a second opinion never lowers it.
        triage = most_urgent(careful.triage, quick.triage)
        return replace(careful, triage=triage, timing_ms=timing)
