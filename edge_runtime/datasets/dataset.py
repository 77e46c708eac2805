"""What a labelled data set is, once read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge_runtime.datasets.metadata import Metadata

_EXAMPLES_SHOWN = 5


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    key: str
    """Identifies the image wherever it is stored, without revealing its name."""
    lesion: str
    """Equal for all the images that are known to show one lesion."""
    metadata: Metadata = field(default_factory=Metadata)


@dataclass(frozen=True)
class Dataset:
    source: Path
    samples: tuple[Sample, ...]
    problems: tuple[str, ...]
    """What was left out or is in doubt, a line for each kind. Callers must show these."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({sample.label for sample in self.samples}))


def counted(what: str, names: Sequence[str]) -> str:
    """A one-line report such as `images missing (7): a, b, c, d, e and 2 more`."""
    shown, rest = ", ".join(names[:_EXAMPLES_SHOWN]), len(names) - _EXAMPLES_SHOWN
    return f"{what} ({len(names):,}): {shown}" + (f" and {rest:,} more" if rest > 0 else "")
