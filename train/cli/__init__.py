"""What the commands that read labelled data share."""

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.datasets import Dataset, read_dataset
from edge_runtime.support.progress import note

DataOption = Annotated[
    list[Path],
    typer.Option(
        metavar="DIR",
        help="A published data set, a label table, or a folder for each class; may repeat.",
    ),
]
BackbonesOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="ImageNet weights on disk, in place of Hugging Face."),
]


def read_and_report(*data: Path) -> Dataset:
    dataset = read_dataset(*data)
    for problem in dataset.problems:
        note(f"warning: {problem}")
    return dataset
