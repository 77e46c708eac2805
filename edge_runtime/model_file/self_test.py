"""A generated input and the output that it must give, to catch a runtime that computes wrongly."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from edge_runtime.engines.outputs import Outputs
    from edge_runtime.photo import Pixels

LEAST_MAP_TOLERANCE, MOST_MAP_TOLERANCE = 0.08, 0.4
_PROBABILITY_TOLERANCE = 0.3
_CHECK_TOLERANCE = (0.25, 2)  # Relative and absolute.


def pattern(side: int) -> Pixels:
    """A textured brown disc on skin colour, in integer arithmetic that any language can repeat."""
    x = np.arange(side, dtype=np.int32)
    y = x[:, None]
    inside = (2 * x - side) ** 2 + (2 * y - side) ** 2 < side * side // 3
    palette = np.array([(200, 150, 140), (110, 70, 50)], np.uint8)
    texture = (x * x + 3 * y * y + x * y) // 16 % 24
    return palette.take(inside, axis=0) + texture.astype(np.uint8)[..., None]


@dataclass(frozen=True)
class SelfTest:
    probabilities: list[float]
    class_maps: list[float]
    checks: list[float] = field(default_factory=list)
    map_tolerance: float = MOST_MAP_TOLERANCE
    """As a share of the maps' norm."""

    @classmethod
    def expecting(cls, outputs: Outputs) -> SelfTest:
        return cls(
            [round(value, 5) for value in outputs.probabilities.tolist()],
            [round(value, 3) for value in outputs.class_maps.ravel().tolist()],
            [] if outputs.checks is None else [round(v, 2) for v in outputs.checks.tolist()],
        )

    def accepts(self, outputs: Outputs) -> bool:
        maps, probabilities = outputs.class_maps.ravel(), outputs.probabilities
        if (maps.size, probabilities.size) != (len(self.class_maps), len(self.probabilities)):
            return False
        found = () if outputs.checks is None else outputs.checks
        if len(found) != len(self.checks) or not np.allclose(found, self.checks, *_CHECK_TOLERANCE):
            return False
        map_error = np.linalg.norm(maps - self.class_maps)
        return bool(
            map_error <= self.map_tolerance * np.linalg.norm(self.class_maps)
            and np.abs(probabilities - self.probabilities).max() <= _PROBABILITY_TOLERANCE
        )
