"""CSV output that is safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.support.files import replacing

Row = Iterable[str | float]


@contextmanager
def writing_csv(path: Path, header: Row) -> Iterator[Callable[[Row], None]]:
    """Yield a function that writes a row. The file appears, whole, when the block ends."""
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)

        def write_row(row: Row) -> None:
            writer.writerow(map(_inert, row))

        write_row(header)
        yield write_row


def _inert(cell: str | float) -> str | float:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell
