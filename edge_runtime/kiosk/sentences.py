"""What the pages and the exports both say of a model's answer."""

from edge_runtime.kiosk.records import Assessment
from edge_runtime.kiosk.wording import Wording


def percent(probability: float) -> str:
    """Never 0% or 100%, as in the shared differential: a model is not certain."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def context_note(assessment: Assessment, words: Wording) -> str:
    """What of the patient went into the answer, and what the photos alone gave. Empty if none."""
    if not (alone := assessment.photos_alone):
        return ""
    say, top = words["case"], alone["top"]
    sentences = [
        say["in_context"].format(kinds=", ".join(say[f"context_{k}"] for k in assessment.context)),
        say["photos_alone"].format(
            level=words["levels"][alone["triage"]],
            diagnosis=words["diagnoses"].get(top, top),
            share=percent(alone["probabilities"][top]),
        ),
    ]
    if (risk := alone["malignant_probability"]) is not None:
        sentences.append(say["photos_alone_risk"].format(risk=percent(risk)))
    return " ".join(sentences)
