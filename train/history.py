"""A run's scores after each epoch, kept up to date on disk."""

from pathlib import Path

from edge_runtime.spreadsheets import writing_csv

Row = dict[str, float]


class History:
    def __init__(self, out: Path | None) -> None:
        self._out = out
        self._stages: dict[str, list[Row]] = {}

    def record(self, stage: str, rows: list[Row]) -> None:
        if not rows or self._out is None:
            return
        self._stages[stage] = rows
        with writing_csv(self._out / "history.csv", [*rows[0], "stage"]) as write_row:
            for name, stage_rows in self._stages.items():
                for row in stage_rows:
                    write_row([*row.values(), name])
