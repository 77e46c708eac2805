"""Every case as a row of CSV."""

import re
from collections.abc import Callable
from pathlib import Path

from edge_runtime.errors import EdgeDermError
from edge_runtime.kiosk.clock import local_time
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store
from edge_runtime.support.spreadsheets import writing_csv

_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel does not read UTF-8.
_COLUMNS = (
    *("case", "received", "status", "reference", "contact", "age", "sex", "site", "symptoms"),
    *("level", "model", "model_version", "model_triage", "model_top", "malignant_probability"),
    *("flags", "answered", "clinician", "diagnosis", "action", "note", "histology", "blind"),
    *("told", "told_by", "disputed", "other_answers"),
)
# Where the list separator is a semicolon, a spreadsheet starts a new cell inside the text.
_INNER_FORMULA = re.compile(r'(?<=[;\r\n])(?=[\s"]*[=+\-@])')


def check_replaceable(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.readline(100).startswith(f"{_BYTE_ORDER_MARK}case,received,".encode()):
                raise EdgeDermError(f"{path}: not replaced, as it is no earlier export")


def write_table(
    store: Store, path: Path, hides_model: Callable[[Case], bool] = lambda case: False
) -> int:
    count = 0
    with writing_csv(path, [_BYTE_ORDER_MARK + _COLUMNS[0], *_COLUMNS[1:]]) as write_row:
        for case in cases.every_case(store):
            cells = _cells(case) | ({} if hides_model(case) else _model_cells(case))
            write_row(_text(cells.get(column)) for column in _COLUMNS)
            count += 1
    return count


def _text(value: object) -> str:
    return "" if value is None else _INNER_FORMULA.sub("'", str(value))


def _cells(case: Case) -> dict[str, object]:
    cells = vars(case.details) | {
        "case": case.number,
        "received": local_time(case.received).isoformat(),
        "status": case.status,
        "symptoms": " ".join(case.details.symptoms),
    }
    if told := case.told:
        cells |= {"told": local_time(told.at).isoformat(), "told_by": told.name}
    if outcome := case.outcome:
        lead, others = outcome.lead, case.standing[1:]
        cells |= vars(lead) | {"action": outcome.action, "disputed": outcome.is_disputed}
        cells |= {"answered": local_time(lead.at).isoformat(), "clinician": lead.author}
        cells["other_answers"] = " | ".join(
            f"{other.author}: {other.diagnosis}, {other.action} {other.note}".strip()
            for other in others
        )
    return cells


def _model_cells(case: Case) -> dict[str, object]:
    assessment = case.assessment
    risk = assessment.malignant_probability
    return {
        "level": case.level,
        "model": assessment.model,
        "model_version": assessment.model_version,
        "model_triage": assessment.triage,
        "model_top": assessment.top,
        "malignant_probability": None if risk is None else f"{risk:.4f}",
        "flags": " ".join(assessment.flags),
    }
