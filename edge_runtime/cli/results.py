"""The stream of results that `infer` reports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from edge_runtime.answers.prediction import Prediction
from edge_runtime.cascade import Cascade
from edge_runtime.classifier import Classifier
from edge_runtime.errors import PhotoError
from edge_runtime.photo import PhotoSource


class Answer(NamedTuple):
    prediction: Prediction
    extra: dict[str, Any]
    """Keys that join the prediction's own."""


Result = Answer | PhotoError


def answered(
    answerer: Classifier | Cascade,
    jobs: Sequence[str | PhotoError],
    source: Callable[[str], PhotoSource],
) -> Iterator[Result]:
    """A result for each job, under the name that the user gave."""
    photos = [source(job) for job in jobs if isinstance(job, str)]
    answers = _one(answerer, photos[0]) if len(photos) == 1 else answerer.predict_many(photos)
    for job in jobs:
        if isinstance(job, PhotoError):
            yield job
        elif isinstance(answer := next(answers), PhotoError):
            yield PhotoError(job, answer.cause)
        else:
            yield Answer(replace(answer, image=job), {})


def as_one_lesion(answerer: Classifier | Cascade, results: Iterable[Result]) -> Iterator[Result]:
    """The failures, then one answer for the rest."""
    predictions, is_complete = [], True
    for result in results:
        if isinstance(result, PhotoError):
            is_complete = False
            yield result
        else:
            predictions.append(result.prediction)
    if predictions:
        whole = answerer.combine(predictions, incomplete=not is_complete)
        photos = [{"image": p.image, "triage": p.triage, "flags": p.flags} for p in predictions]
        yield Answer(whole, {"photos": photos})


def _one(answerer: Classifier | Cascade, photo: PhotoSource) -> Iterator[Prediction | PhotoError]:
    try:  # One photo is not worth starting threads for.
        yield answerer.predict(photo)
    except PhotoError as error:
        yield error
