"""What the commands that read labelled data share."""

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.datasets import Dataset, Reading, read_dataset
from edge_runtime.support.progress import note

DataOption = Annotated[
    list[Path],
    typer.Option(
        metavar="DIR",
        help="A published data set, a label table, or a folder for each class; may repeat.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(metavar="ROLE=TITLE", help="Name a table's column, as in label=Histology."),
]
MapLabelOption = Annotated[
    list[str] | None,
    typer.Option(metavar="WRITTEN=MEANT", help="Rename a label, as in Merkel=malignant."),
]
BackbonesOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="ImageNet weights on disk, in place of Hugging Face."),
]


def read_and_report(*data: Path, reading: Reading | None = None) -> Dataset:
    dataset = read_dataset(*data, reading=reading)
    for problem in dataset.problems:
        note(f"warning: {problem}")
    return dataset
