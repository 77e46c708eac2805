"""The answer for one photo."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from edge_runtime.triage import Triage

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
    image: str
    model: str
    backend: str
    top: str
    probabilities: Mapping[str, float]
    malignant_probability: float | None
    """None for a model that was not told which of its labels are malignant."""
    triage: Triage
    flags: tuple[str, ...]
    timing_ms: Timing = field(compare=False)
    class_maps: NDArray[np.float32] = field(compare=False, repr=False)

    @property
    def differential(self) -> list[tuple[str, float]]:
        """Labels with their probabilities, the likeliest first."""
        return sorted(self.probabilities.items(), key=lambda item: -item[1])

    def gradcam(self, label: str | None = None) -> NDArray[np.float32]:
        """Grad-CAM for `label`, or the top class: a grid over the upright photo, from 0 to 1."""
        evidence = self.class_maps[..., list(self.probabilities).index(label or self.top)].clip(0)
        return evidence / (evidence.max() or 1)

    def to_dict(self) -> dict[str, Any]:
        """What `edge-derm infer --json` prints."""
        return {
            "image": self.image,
            "model": self.model,
            "backend": self.backend,
            "top": self.top,
            "probabilities": dict(self.probabilities),
            "malignant_probability": self.malignant_probability,
            "triage": self.triage,
            "flags": list(self.flags),
            "timing_ms": {name: round(ms, 3) for name, ms in self.timing_ms._asdict().items()},
        }
