"""What a new run's checkpoint will say of its labels, its data and its parents."""

from collections import Counter
from collections.abc import Mapping, Sequence

from edge_runtime.answers.triage import PhotoType
from edge_runtime.datasets import Dataset, Split
from edge_runtime.datasets.dataset import classes_among
from edge_runtime.diagnoses import VOCABULARY, canonical_label, diagnosis_of, known_malignant
from edge_runtime.errors import DataError, EdgeDermError
from edge_runtime.support.progress import note
from train.checkpoints.run import Run


def labels_for(
    dataset: Dataset, parents: Mapping[str, Run], teachers: Sequence[str]
) -> tuple[str, ...]:
    """The data's classes and the parents', unless the data has a vocabulary all of its own."""
    found = {sample.label for sample in dataset.samples}
    known = {name: tuple(map(canonical_label, run.labels)) for name, run in parents.items()}
    inherited = {label for labels in known.values() for label in labels}
    is_related = found & (inherited | VOCABULARY.keys())
    labels = classes_among(found | inherited) if is_related else dataset.labels
    for name, own in known.items():
        if name in teachers and own != labels:
            raise DataError(
                f"{dataset.name}: the model would have the labels {', '.join(labels)}, and the "
                f"teacher {name} has {', '.join(own)}; fine-tune it on this data first, with --from"
            )
        if not set(own) & set(labels):
            note(f"warning: no label is one of {name}'s, so the model will know only the new ones")
    return labels


def malignant_labels(
    named: str | None, labels: Sequence[str], parents: Sequence[Run] = ()
) -> tuple[str, ...]:
    """`named` is `--malignant`, which can only add to the known cancers and the parents'."""
    inherited = {canonical_label(label) for run in parents for label in run.malignant}
    settled = {canonical_label(label) for run in parents if run.malignant for label in run.labels}
    if named is None and not all(label in settled or diagnosis_of(label) for label in labels):
        note("warning: without --malignant, the model will give no probability of malignancy")
        return ()
    chosen = {canonical_label(label) for label in named.split(",")} if named else set()
    if unknown := sorted(chosen - set(labels)):
        raise EdgeDermError(f"--malignant: no label '{unknown[0]}' among {', '.join(labels)}")
    return tuple(
        label for label in labels if label in chosen | inherited or known_malignant([label])
    )


def photo_types_in(dataset: Dataset, split: Split) -> set[PhotoType]:
    return {sample.photo_type for sample in split.samples(dataset, "train")}


def provenance(dataset: Dataset, parents: Sequence[Run]) -> tuple[str, str]:
    """What it was trained on, and its licence."""
    sizes = Counter(sample.data_set for sample in dataset.samples)
    own = [f"{sizes[name]:,} images in {name}" for name in sorted(sizes)]
    return (
        _joined([*(run.trained_on for run in parents), *own]),
        _joined([*(run.licence for run in parents), "that of the training data"]),
    )


def _joined(texts: Sequence[str]) -> str:
    return "; ".join(dict.fromkeys(part for text in texts for part in text.split("; ")))
