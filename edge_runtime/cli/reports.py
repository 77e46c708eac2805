"""What `infer` prints."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from edge_runtime.answers.prediction import Prediction
from edge_runtime.answers.refusal import ADVICE
from edge_runtime.diagnoses import DIAGNOSES, NOTICE
from edge_runtime.errors import PhotoError
from edge_runtime.model_file import ModelInfo
from edge_runtime.support.progress import note, printable

_BAR_WIDTH = 20


def print_json(prediction: Prediction, extra: Mapping[str, Any]) -> None:
    print(json.dumps({**prediction.to_dict(), **extra}), flush=True)


def print_readable(prediction: Prediction, extra: Mapping[str, Any]) -> None:
    malignant = prediction.malignant_probability
    risk = "" if malignant is None else f" (probability of malignancy {malignant:.1%})"
    lines = [f"triage: {prediction.triage}{risk}"]
    if prediction.photo_type == "close_up":
        lines.append("judged as a close-up, which shows less than dermoscopy does")
    if alone := prediction.photos_alone:
        label, probability = alone.differential[0]
        lines.append(f"with the patient's {', '.join(prediction.context)}")
        lines.append(f"photos alone: {alone.triage}, and {label} first at {probability:.1%}")
    width = max(map(len, prediction.scores))
    for label, probability in prediction.differential:
        bar = "#" * round(probability * _BAR_WIDTH)
        meaning = DIAGNOSES.get(label, "")
        lines.append(f"{label:<{width}} {probability:6.1%}  {bar:<{_BAR_WIDTH}}  {meaning}")
    if prediction.candidates and len(prediction.candidates) < len(prediction.scores):
        lines.append(f"consider: {', '.join(prediction.candidates)}")
    photos = extra.get("photos", [{"flags": prediction.flags}])
    for photo in (photo for photo in photos if photo["flags"]):
        which, flag = f"{photo['image']}: " if "image" in photo else "", photo["flags"][0]
        lines.append(f"{which}{flag}: {ADVICE.get(flag, '')}")
    if explanation := extra.get("explanation"):
        lines += _explained(explanation, extra)
    lines += [f"not read: {error}" for error in extra.get("errors", ())]
    heading = ", ".join(photo.get("image", prediction.image) for photo in photos)
    lines = [heading, *(f"  {line}".rstrip() for line in lines)]
    print("\n".join(map(printable, lines)), end="\n\n", flush=True)


def _explained(explanation: Mapping[str, Any], paths: Mapping[str, Any]) -> Iterator[str]:
    names = [name for key, name in (("gradcam", "Grad-CAM"), ("shap", "SHAP")) if key in paths]
    yield f"{' and '.join(names)}: {paths.get('gradcam') or paths['shap']}"
    if branches := explanation.get("branches"):
        yield "branches: " + ", ".join(f"{name} {value:+.2f}" for name, value in branches.items())
    if explanation.get("agreement") is not None:
        yield f"the maps correlate at {explanation['agreement']:.2f}"


def print_failure(error: PhotoError, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"image": error.name, "error": error.cause}), flush=True)
    else:
        note(f"error: {error}")


def print_footer(models: Sequence[ModelInfo]) -> None:
    print(printable(f"Model {', then '.join(info.name for info in models)}. {NOTICE}"))
    if models[0].thresholds.routine_below is None:
        print("It has no fitted triage thresholds, so it calls nothing routine.")
    else:
        print("Routine is a place in a queue, never an all-clear.")
