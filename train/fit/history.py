"""A run's scores after each epoch, kept up to date as a table and as curves."""

from pathlib import Path
from xml.etree.ElementTree import Element

from edge_runtime.support.files import write_atomically
from edge_runtime.support.spreadsheets import writing_csv
from train.evaluation.page.charts import epochs_chart
from train.evaluation.page.frame import framed
from train.evaluation.page.markup import tag

Row = dict[str, float]

_LEGEND = (
    "Loss: solid on the validation part after calibration, dashed on the augmented training "
    "batches. Validation accuracy: solid balanced, dashed plain."
)


class History:
    def __init__(self, out: Path | None) -> None:
        """Writes nothing without `out`."""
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
        sections = {name: [_charts(stage_rows)] for name, stage_rows in self._stages.items()}
        page = framed(f"Training of {self._out.name}", [tag("p", _LEGEND)], sections)
        write_atomically(self._out / "curves.html", page)


def _charts(rows: list[Row]) -> Element:
    column = {name: [row[name] for row in rows] for name in rows[0]}
    return tag(
        "div",
        epochs_chart("loss", column["validation_loss"], column["loss"]),
        epochs_chart("validation accuracy", column["balanced_accuracy"], column["accuracy"]),
        class_="beside",
    )
