"""The fresh process that runs one configuration. It imports little, since its start is timed."""

import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from time import monotonic, perf_counter
from typing import Any

from edge_runtime import Classifier, EdgeDermError, PhotoError, Prediction
from edge_runtime.photo import prepare

Report = dict[str, Any]
Explain = Callable[[str, Prediction], object]


def main(job_file: str, report_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    try:
        classifier = Classifier(**job["classifier"])
        first = classifier.predict(job["photos"][0])
        report = {"answered": monotonic(), "backend": first.backend}
        report["whole_graph"] = first.whole_graph
        report |= _TASKS[job["task"]](classifier, job["photos"], **job["options"])
    except PhotoError as error:
        report = {"bad_photo": [error.name, error.cause]}
    except EdgeDermError as error:
        report = {"failure": str(error)}
    Path(report_file).write_text(json.dumps(report))


def _stream(
    classifier: Classifier, photos: list[str], explanation: str, seconds: float, samples: int
) -> Report:
    """One photo after another, from file to explained answer, for both `seconds` and `samples`."""
    explain = _explainer(classifier, explanation)

    def timed(photo: str) -> tuple[float, float, float, float]:
        started = perf_counter()
        answer = classifier.predict(photo)
        answered = perf_counter()
        explain(photo, answer)
        ended = perf_counter()
        decode, infer, _ = answer.timing_ms
        return decode, infer, 1000 * (ended - answered), 1000 * (ended - started)

    timed(photos[-1])  # The first explanation also pays for its imports.
    began = monotonic()
    times = [timed(photo) for photo in _at_least(cycle(photos), seconds, samples)]
    return {"began": began, "stage_ms": times, "peak_memory_mb": _peak_memory_mb()}


def _turn(classifier: Classifier, photos: list[str], seconds: float, **options: Any) -> Report:
    report = _stream(classifier, photos, seconds=seconds, **options)
    return report | {"photos_per_second": _throughput(classifier, photos, seconds / 2)}


def _throughput(classifier: Classifier, photos: list[str], seconds: float) -> float:
    """As in a long folder run: timed once each thread has its model, and while all have work."""
    answers = classifier.predict_many(cycle(photos))
    for _ in range(2 * classifier.threads):
        next(answers)
    started = perf_counter()
    count = sum(1 for _ in _at_least(answers, seconds, 2 * classifier.threads))
    return count / (perf_counter() - started)


def _single_stream(
    classifier: Classifier, photos: list[str], seconds: float, samples: int
) -> Report:
    """MLPerf leaves decoding and resizing untimed, and draws its queries with a fixed seed."""
    library = [prepare(photo, classifier.info.input_size) for photo in photos]
    draw, times, began = random.Random(0).choice, [], perf_counter()
    for pixels in _at_least((draw(library) for _ in cycle(library)), seconds, samples):
        started = perf_counter()
        classifier.predict(pixels)
        times.append(1000 * (perf_counter() - started))
    return {"query_ms": times, "seconds": perf_counter() - began}


def _score(classifier: Classifier, photos: list[str]) -> Report:
    scores, refused = [], 0
    for answer in classifier.predict_many(photos):
        if isinstance(answer, PhotoError):
            raise answer
        scores.append(list(answer.scores.values()))
        refused += answer.top is None
    return {"scores": scores, "refused": refused}


def _at_least(items: Iterator[Any], seconds: float, count: int) -> Iterator[Any]:
    deadline = perf_counter() + seconds
    for taken, item in enumerate(items, 1):
        yield item
        if taken >= count and perf_counter() >= deadline:
            return


def _explainer(classifier: Classifier, explanation: str) -> Explain:
    """A refused photo is explained too, so that every sample does the same work."""

    def likeliest(answer: Prediction) -> str:
        return max(answer.scores, key=answer.scores.__getitem__)

    if explanation == "gradcam" and classifier.info.has_maps:
        from edge_runtime.explanation import Explainer
        from edge_runtime.figure import draw_figure

        explain = Explainer(classifier).explain  # It opens the companion of FM3 and FM4.
        return lambda photo, answer: draw_figure(
            photo, answer, explain(photo, answer, likeliest(answer))
        )
    if explanation == "shap":
        from edge_runtime.explanation.shapley import explain_regions

        return lambda photo, answer: explain_regions(classifier, photo, likeliest(answer))
    return lambda photo, answer: None


def _peak_memory_mb() -> float | None:
    # On Linux, getrusage would count the parent's peak as this process's.
    with suppress(OSError), open("/proc/self/status") as lines:
        return next((int(n.split()[1]) * 1024 / 1e6 for n in lines if n.startswith("VmHWM")), None)
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None


_TASKS: dict[str, Callable[..., Report]] = {
    "probe": lambda classifier, photos: {},
    "turn": _turn,
    "stream": _stream,
    "single stream": _single_stream,
    "score": _score,
}
