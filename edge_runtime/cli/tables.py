"""The CSV files that `infer` writes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.cli.results import Result
from edge_runtime.diagnoses import ISIC_COLUMN_ORDER
from edge_runtime.errors import PhotoError
from edge_runtime.support.spreadsheets import writing_csv

AddRow = Callable[[Result], None]
_ANSWER_COLUMNS = ("triage", "flags", "error", "malignant_probability", "photo_type")


@contextmanager
def answers_csv(path: Path, labels: Sequence[str]) -> Iterator[AddRow]:
    """A row for every input. One that was refused or unreadable has no probabilities."""
    columns, name_for = _columns(labels), _Names()
    with writing_csv(path, ["image", *columns.values(), *_ANSWER_COLUMNS]) as write_row:

        def add(result: Result) -> None:
            if isinstance(result, PhotoError):
                blanks = [""] * len(columns)
                write_row(
                    [name_for(result.name), *blanks, "unassessable", "", result.cause, "", ""]
                )
                return
            answer, extra, _ = result
            risk = answer.malignant_probability
            write_row(
                [
                    extra.get("lesion") or name_for(answer.image),
                    *((answer.probabilities or {}).get(label, "") for label in columns),
                    *(answer.triage, " ".join(answer.flags), "; ".join(extra.get("errors", ()))),
                    *("" if risk is None else risk, answer.photo_type or ""),
                ]
            )

        yield add


@contextmanager
def isic_csv(path: Path, labels: Sequence[str]) -> Iterator[AddRow]:
    """The ISIC challenge's format, which scores even a refused photo.

    It has no column for SCC, which joins its precursors under AKIEC.
    """
    columns, name_for = _columns(labels), _Names()
    joins_scc = columns.get("scc") == "SCC"
    if joins_scc:
        del columns["scc"]
    with writing_csv(path, ["image", *columns.values()]) as write_row:

        def add(result: Result) -> None:
            if not isinstance(result, PhotoError):
                scores = dict(result.prediction.scores)
                if joins_scc:
                    scores["akiec"] += scores.get("scc", 0)
                name = name_for(result.prediction.image)
                write_row([name, *(scores.get(label, 0) for label in columns)])

        yield add


def _columns(labels: Sequence[str]) -> dict[str, str]:
    """Each label's heading, in order: ISIC's for the released models, and else the model's own."""
    if set(labels) - {"scc"} != set(ISIC_COLUMN_ORDER):
        return {label: label for label in labels}
    return {label: label.upper() for label in (*ISIC_COLUMN_ORDER, "scc") if label in labels}


class _Names:
    """A file's stem, or its path if the stem has been used."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, image: str) -> str:
        stem = Path(image).stem
        name = image if stem in self._seen or not stem else stem
        self._seen.add(stem)
        return name
