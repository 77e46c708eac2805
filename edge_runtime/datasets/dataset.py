"""What a labelled data set is, once read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets.metadata import Metadata
from edge_runtime.diagnoses import BROAD_LABELS, VOCABULARY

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
    patient: str = ""
    """Equal for all the images that are known to show one patient."""
    twins: tuple[str, ...] = ()
    """The keys of images of its lesion in other data sets."""
    data_set: str = ""
    """The name of the data set that it was read from."""

    @property
    def group(self) -> str:
        """What a split keeps in one part."""
        return self.patient or self.lesion

    @property
    def photo_type(self) -> PhotoType:
        return self.metadata.photo_type or "dermoscopy"

    @property
    def origin(self) -> str:
        """The data set, and the kind of photo where its table says."""
        return ", ".join(filter(None, (self.data_set, self.metadata.photo_type)))

    @property
    def camera(self) -> str:
        """The narrowest that is known of where it was taken."""
        return f"{self.origin}, {self.metadata.source}"


@dataclass(frozen=True)
class Dataset:
    sources: tuple[Path, ...]
    samples: tuple[Sample, ...]
    problems: tuple[str, ...]
    """What was left out or is in doubt, a line for each kind. Callers must show these."""

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.sources))

    @property
    def labels(self) -> tuple[str, ...]:
        return classes_among({sample.label for sample in self.samples})


def classes_among(labels: set[str]) -> tuple[str, ...]:
    """`benign` is a class only if no benign diagnosis is; likewise `malignant`."""
    sides = {VOCABULARY[label].malignant for label in labels & VOCABULARY.keys()}
    broad = {label for label, meaning in BROAD_LABELS.items() if meaning.malignant in sides}
    return tuple(sorted(labels - broad))


def counted(what: str, names: Sequence[str]) -> str:
    """A one-line report such as `images missing (7): a, b, c, d, e and 2 more`."""
    shown, rest = ", ".join(names[:_EXAMPLES_SHOWN]), len(names) - _EXAMPLES_SHOWN
    return f"{what} ({len(names):,}): {shown}" + (f" and {rest:,} more" if rest > 0 else "")
