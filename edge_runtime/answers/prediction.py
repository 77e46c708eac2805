"""The answer for one photo."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from edge_runtime.answers.refusal import ADVICE
from edge_runtime.answers.triage import PhotoType, Triage

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class FrozenDict(dict[str, float]):
    """Read-only, and unlike `MappingProxyType` it pickles and goes into JSON."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a prediction cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class Timing(NamedTuple):
    """Milliseconds."""

    decode: float
    infer: float
    total: float


@dataclass(frozen=True)
class Prediction:
    """An `unassessable` photo has None for `top` and for the four fields after it."""

    image: str
    model: str
    backend: str
    whole_graph: bool | None
    """Whether the backend took every operator."""
    top: str | None
    probabilities: Mapping[str, float] | None
    malignant_probability: float | None
    """Also None for a model that was not told which of its labels are malignant."""
    candidates: tuple[str, ...] | None
    """The conformal set, the likeliest first."""
    photo_type: PhotoType | None
    triage: Triage
    flags: tuple[str, ...]
    scores: Mapping[str, float] = field(repr=False)
    """The network's probabilities even for a refused photo: for scoring, never for showing."""
    timing_ms: Timing = field(compare=False)
    class_maps: NDArray[np.float32] = field(compare=False, repr=False)
    branch_maps: Mapping[str, NDArray[np.float32]] = field(compare=False, repr=False)
    """FM5 and FM6: each branch's part of `class_maps`."""
    context: tuple[str, ...] = ()
    """Which of the patient's age, site and symptoms went into it."""
    photos_alone: Prediction | None = field(default=None, repr=False)
    """The answer without those, if any did."""

    @property
    def differential(self) -> list[tuple[str, float]]:
        """Labels with their probabilities, the likeliest first. Empty for a refused photo."""
        return sorted((self.probabilities or {}).items(), key=lambda item: -item[1])

    @property
    def advice(self) -> str | None:
        """What to do about the first flag."""
        return ADVICE.get(self.flags[0], self.flags[0]) if self.flags else None

    def gradcam(self, label: str | None = None) -> NDArray[np.float32]:
        """Grad-CAM for `label`, or the top class: a grid over the upright photo, from 0 to 1."""
        evidence = self.class_maps[..., self.index_of(label)].clip(0)
        return evidence / (evidence.max() or 1)

    def index_of(self, label: str | None) -> int:
        """The place of `label`, or of the top class, among the model's outputs."""
        labels, label = list(self.scores), label or self.top
        if label is None:
            raise ValueError(f"{self.image}: an unassessable photo has no top class to explain")
        if label not in labels:
            raise ValueError(f"{label}: no such label; the model has {', '.join(labels)}")
        return labels.index(label)

    def in_brief(self) -> dict[str, Any]:
        return {
            "top": self.top,
            "probabilities": self.probabilities and dict(self.probabilities),
            "malignant_probability": self.malignant_probability,
            "triage": self.triage,
        }

    def to_dict(self) -> dict[str, Any]:
        """What `edge-derm infer --json` prints."""
        return {
            "image": self.image,
            "model": self.model,
            "backend": self.backend,
            "whole_graph": self.whole_graph,
            "top": self.top,
            "probabilities": self.probabilities and dict(self.probabilities),
            "malignant_probability": self.malignant_probability,
            "candidates": self.candidates and list(self.candidates),
            "photo_type": self.photo_type,
            "triage": self.triage,
            "flags": list(self.flags),
            "advice": self.advice,
            "context": list(self.context),
            "photos_alone": self.photos_alone and self.photos_alone.in_brief(),
            "timing_ms": {name: round(ms, 3) for name, ms in self.timing_ms._asdict().items()},
        }


def total_timing(answers: Iterable[Prediction]) -> Timing:
    return Timing(*map(sum, zip(*(answer.timing_ms for answer in answers), strict=True)))
