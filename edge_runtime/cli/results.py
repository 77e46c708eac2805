"""The stream of results that `infer` reports."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from edge_runtime.answers.patient import Patient
from edge_runtime.answers.prediction import Prediction
from edge_runtime.cascade import Cascade
from edge_runtime.classifier import Classifier
from edge_runtime.errors import PhotoError
from edge_runtime.photo import PhotoSource

Job = str | PhotoError
"""A photo's name, or why a folder gave none."""


class Answer(NamedTuple):
    prediction: Prediction
    extra: dict[str, Any]
    """Keys that join the prediction's own."""
    photo: PhotoSource


Result = Answer | PhotoError


def answered(
    answerer: Classifier | Cascade, jobs: Sequence[Job], photo_for: Callable[[str], PhotoSource]
) -> Iterator[Result]:
    in_hand: deque[PhotoSource] = deque()

    def photos() -> Iterator[PhotoSource]:
        for name in (job for job in jobs if isinstance(job, str)):
            in_hand.append(photo_for(name))
            yield in_hand[-1]

    is_alone = len(jobs) == 1 and isinstance(jobs[0], str)
    answers = _one(answerer, next(photos())) if is_alone else answerer.predict_many(photos())
    for job in jobs:
        if isinstance(job, PhotoError):
            yield job
        else:
            answer, photo = next(answers), in_hand.popleft()
            yield answer if isinstance(answer, PhotoError) else Answer(answer, {}, photo)


def by_lesion(jobs_of: Sequence[tuple[str, Sequence[Job]]]) -> dict[str | None, list[Job]]:
    """Each subfolder is a lesion. So is all that was named or lies directly in a named folder."""
    lesions: dict[str | None, list[Job]] = defaultdict(list)
    for path, jobs in jobs_of:
        for job in jobs:
            folder = job.name if isinstance(job, PhotoError) else os.path.dirname(job)
            is_named = job == path or os.path.normpath(folder) == os.path.normpath(path)
            lesions[None if is_named else folder].append(job)
    return lesions


def as_lesions(
    answerer: Classifier | Cascade,
    lesions: Mapping[str | None, Sequence[Job]],
    results: Iterator[Result],
) -> Iterator[Result]:
    """For each lesion its failures, then one answer for the rest. `results` are in that order."""
    for folder, jobs in lesions.items():
        own = list(islice(results, len(jobs)))
        yield from (failures := [result for result in own if isinstance(result, PhotoError)])
        if predictions := [result.prediction for result in own if isinstance(result, Answer)]:
            photos = [{"image": p.image, "triage": p.triage, "flags": p.flags} for p in predictions]
            extra = {"lesion": folder, "photos": photos, "errors": list(map(str, failures))}
            whole = answerer.combine([*predictions, *failures])
            shown = (r for r in own if isinstance(r, Answer) and r.prediction.image == whole.image)
            yield Answer(whole, extra, next(shown).photo)


def with_patient(
    answerer: Classifier | Cascade, patient: Patient, results: Iterator[Result]
) -> Iterator[Result]:
    for result in results:
        if isinstance(result, Answer):
            result = result._replace(prediction=answerer.with_patient(result.prediction, patient))
        yield result


def _one(answerer: Classifier | Cascade, photo: PhotoSource) -> Iterator[Prediction | PhotoError]:
    try:  # One photo is not worth starting threads for.
        yield answerer.predict(photo)
    except PhotoError as error:
        yield error
