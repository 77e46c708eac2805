"""Why a photo gets no diagnosis, and what the person can do about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

TOO_SMALL = "too_small"
ADVICE = {
    TOO_SMALL: "The photo has too few pixels. Use the original, not a thumbnail.",
    "too_dark": "The photo is too dark. Use more light and take it again.",
    "too_bright": "The photo is too bright. Turn down the light or the exposure and take it again.",
    "greyscale": "The photo has no colour. Take it again in colour.",
    "swapped_channels": "Red and blue seem swapped, as in OpenCV's BGR. Give the photo as RGB.",
    "blurred": "The photo is blurred. Hold the camera still, focus it and take it again.",
    "no_lesion": "No lesion shows. Put it in the middle of the picture and take it again.",
    "not_dermoscopy": "This does not look like dermoscopy. Take the photo through a dermatoscope.",
    "not_skin": "This does not look like skin. Take the photo close to the lesion.",
}


@dataclass(frozen=True)
class Check:
    flag: str
    limit: float
    """The photo is refused when the graph's measure is above this."""


def failed(checks: Sequence[Check], measures: Sequence[float]) -> tuple[str, ...]:
    """Each flag once, the most telling first. A measure that is not a number fails."""
    pairs = zip(checks, measures, strict=True)
    return tuple(dict.fromkeys(check.flag for check, value in pairs if not value <= check.limit))
