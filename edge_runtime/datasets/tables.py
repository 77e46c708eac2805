"""Read label tables, as published or as a spreadsheet saves them again."""

import csv
import io
import json
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from edge_runtime.datasets.metadata import COLUMNS, Metadata, parse_value
from edge_runtime.datasets.reading import Reading, bare_name
from edge_runtime.diagnoses import diagnosis_of
from edge_runtime.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", "")
_MAX_MEGABYTES = 200
_HEAD_BYTES = 16_384
_DELIMITERS = ",\t;|"
_IMAGE_COLUMNS = ("imageid", "image", "isicid", "imagename", "filename", "imgid", "photo")
_LABEL_COLUMNS = (
    *("dx", "label", "diagnosis", "class", "diagnostic", "clinicaldiagnosis"),
    *("histology", "histopathology", "pathology", "finaldiagnosis"),
)
_SIDE_COLUMN = "benignmalignant"
"""ISIC 2020 has it for every image, and a diagnosis for few."""
# An export from the ISIC Archive narrows the diagnosis down from column to column.
_ARCHIVE_COLUMNS = tuple(f"diagnosis{level}" for level in range(5, 0, -1))
# PAD-UFES-20 is all phone photos, and has no column that says so.
_PAD_UFES_COLUMNS = {"imgid", "diagnostic"}
_ISIC_2017_CLASSES = {"melanoma", "seborrheic_keratosis"}
"""An image of neither is a naevus."""
_LESION_COLUMN = "lesionid"
_PATIENT_COLUMN = "patientid"
_TWIN_COLUMN = "samelesionas"
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")


Body = list[tuple[int, list[str]]]
"""Each row's line and cells."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    image: str
    """Empty in a table with a row for each lesion."""
    label: str
    """Empty when the row gives no single label."""
    lesion: str
    patient: str
    twin: str
    """Another image of the same lesion."""
    metadata: Metadata = field(compare=False)


@dataclass(frozen=True)
class Table:
    path: Path
    rows: tuple[Row, ...]
    has_labels: bool
    unreadable: tuple[str, ...]
    """The metadata cells that were taken as unknown, each with its line."""
    by_lesion: bool = False
    """As MILK10k's ground truth, whose images another table lists."""
    is_archive_export: bool = False
    titles: tuple[str, ...] = ()


def read_table(path: Path, reading: Reading | None = None) -> Table | None:
    """The table's rows, or None if the file has no header that names an image or a lesion."""
    reading = reading or Reading()
    with path.open("rb") as file:
        header = _find_header(_text(file.read(_HEAD_BYTES)), reading)
    if header is None:
        return None
    if path.stat().st_size > _MAX_MEGABYTES * 1_000_000:
        raise DataError(f"{path}: the table is larger than the limit of {_MAX_MEGABYTES} MB")
    lines_above, delimiter = header
    lines = islice(io.StringIO(_text(path.read_bytes()), newline=None), lines_above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        records = [(lines_above + reader.line_num, [c.strip() for c in cells]) for cells in reader]
    except csv.Error as error:
        line = lines_above + reader.line_num
        raise DataError(f"{path}: line {line} has a misplaced quote ({error})") from error
    titles = records[0][1]
    body = [(line, cells) for line, cells in records[1:] if any(cells) and cells != titles]
    return _interpret(path, titles, body, reading)


def _text(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def _find_header(head: str, reading: Reading) -> tuple[int, str] | None:
    """How many title lines stand above the header, and the delimiter that it uses."""
    wanted = {*_IMAGE_COLUMNS, _LESION_COLUMN, bare_name(reading.columns.get("image", "image"))}
    for lines_above, line in enumerate(islice(io.StringIO(head, newline=None), 20)):
        for delimiter in _DELIMITERS:
            names = [bare_name(title) for title in line.split(delimiter) if title.strip()]
            if len(names) > 1 and wanted.intersection(names):
                return lines_above, delimiter
    return None


def _interpret(path: Path, titles: list[str], body: Body, reading: Reading) -> Table:
    names = [bare_name(title) for title in titles]
    chosen = {role: bare_name(title) for role, title in reading.columns.items()}

    def column(*accepted: str, role: str = "") -> int | None:
        # A title that an option has given to one role is not taken for another.
        usual = (name for name in accepted if not role or name not in chosen.values())
        name = next((name for name in (chosen.get(role), *usual) if name in names), None)
        if name is not None and names.count(name) > 1:
            raise DataError(f"{path}: two columns are called '{titles[names.index(name)]}'")
        return None if name is None else names.index(name)

    image, label = column(*_IMAGE_COLUMNS, role="image"), column(*_LABEL_COLUMNS, role="label")
    lesion, twin = column(_LESION_COLUMN, role="lesion"), column(_TWIN_COLUMN)
    patient, side = column(_PATIENT_COLUMN, role="patient"), column(_SIDE_COLUMN)
    if label is not None and names[label] != chosen.get("label"):
        rivals = [index for index, name in enumerate(names) if name in _LABEL_COLUMNS]
        _check_agreement(path, titles, body, label, rivals)
    groups = {t: i for t in reading.groups if (i := column(bare_name(t))) is not None}
    levels = [column(name) for name in _ARCHIVE_COLUMNS if name in names and label is None]
    implied = {"photo_type": "close_up"} if set(names) >= _PAD_UFES_COLUMNS else {}
    described = {k: i for k, known in COLUMNS.items() if (i := column(*known, role=k)) is not None}
    taken = (image, lesion, patient, twin, *described.values())
    others = [i for i, name in enumerate(names) if name and i not in taken]
    others = [i for i in others if not names[i].endswith("weight")]  # As in ISIC 2019's test set.
    is_named = label is not None or side is not None or bool(levels)
    classes = {} if is_named else _one_hot_columns(titles, others, body)
    rows, unreadable = [], []

    label_of = cache(reading.label)

    @cache  # A few values fill these columns.
    def metadata_of(texts: tuple[str, ...]) -> tuple[Metadata, list[int]]:
        """What the described cells say, and the columns of those that make no sense."""
        values: dict[str, Any] = dict(implied)
        senseless = []
        for (key, index), text in zip(described.items(), texts, strict=True):
            try:
                values[key] = parse_value(key, text)
            except ValueError:
                senseless.append(index)
        return Metadata(**values), senseless

    for line, cells in body:
        if any(cells[len(titles) :]):
            raise DataError(f"{path}: line {line} has more cells than the header")
        diagnosis = _one_hot_label(cells, classes) if classes else _cell(cells, label)
        if levels:
            diagnosis = _narrowest_known([_cell(cells, level) for level in levels])
        metadata, senseless = metadata_of(tuple(_cell(cells, i) for i in described.values()))
        unreadable += [f"line {line} {titles[index]} '{cells[index]}'" for index in senseless]
        if groups:
            texts = ((title, _cell(cells, index).lower()) for title, index in groups.items())
            metadata = replace(metadata, groups=tuple(pair for pair in texts if pair[1]))
        row = Row(
            line,
            image=_cell(cells, image),
            label=label_of(diagnosis, _cell(cells, side)),
            lesion=_cell(cells, lesion),
            patient=_cell(cells, patient),
            twin=_cell(cells, twin),
            metadata=metadata,
        )
        if "\ufffd" in row.image + row.label + row.lesion:
            raise DataError(f"{path}: line {line} is not UTF-8 text; save it as 'CSV UTF-8'")
        rows.append(row)
    kind = (image is None, bool(levels), tuple(titles))
    return Table(path, tuple(rows), is_named or bool(classes), tuple(unreadable), *kind)


def _check_agreement(
    path: Path, titles: list[str], body: Body, label: int, rivals: list[int]
) -> None:
    """A clinical diagnosis beside a histological one, say. Only the user knows which is meant."""
    for rival in (index for index in rivals if index != label):
        for line, cells in body:
            first, second = (diagnosis_of(_cell(cells, index)) for index in (label, rival))
            if first and second and first != second:
                raise DataError(
                    f"{path}: line {line} has '{cells[label]}' under '{titles[label]}' and "
                    f"'{cells[rival]}' under '{titles[rival]}'; choose one with "
                    f'--column "label={titles[rival]}"'
                )


def _narrowest_known(diagnoses: list[str]) -> str:
    return next(filter(diagnosis_of, diagnoses), "")


def _cell(cells: list[str], index: int | None) -> str:
    text = cells[index] if index is not None and index < len(cells) else ""
    return "" if text.lower() in _BLANKS else text


def _one_hot_columns(titles: list[str], candidates: list[int], body: Body) -> dict[int, str]:
    """The class columns of a ground truth: those that hold mostly zeros and ones."""

    def is_binary(index: int) -> bool:
        values = [value for _, cells in body if (value := _cell(cells, index))]
        if not values:
            return diagnosis_of(titles[index]) is not None
        return sum(_mark(value) in (0, 1) for value in values) > 0.75 * len(values)

    classes = {index: titles[index] for index in candidates if is_binary(index)}
    return classes if len(classes) > 1 else {}


def _one_hot_label(cells: list[str], classes: dict[int, str]) -> str:
    marks = {index: _mark(_cell(cells, index)) for index in classes}
    marked = [index for index, mark in marks.items() if mark != 0]
    if not marked and set(classes.values()) == _ISIC_2017_CLASSES:
        return "nv"
    return classes[marked[0]] if len(marked) == 1 and marks[marked[0]] == 1 else ""


@lru_cache(maxsize=64)  # A ground truth has a few spellings of 0 and 1 in every cell.
def _mark(text: str) -> float | None:
    text = unicodedata.normalize("NFKC", text)
    try:
        return float({"": 0, "false": 0, "true": 1}.get(text.lower(), text.replace(",", ".")))
    except ValueError:
        return None
