"""Turn whatever `--data` points at into labelled samples."""

import gc
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from edge_runtime.datasets.dataset import Dataset, Sample, counted
from edge_runtime.datasets.identity import Entry, Links, identify, image_key
from edge_runtime.datasets.reading import Reading, bare_name
from edge_runtime.datasets.tables import TABLE_SUFFIXES, Row, Table, read_table
from edge_runtime.diagnoses import diagnosis_of
from edge_runtime.errors import DataError
from edge_runtime.photo.folders import files_under, format_at
from edge_runtime.photo.formats import BY_SUFFIX

_BARRED_LIST = "never_train.csv"
_LISTS = ("known_duplicates.csv", "same_lesion_in_ham10000.csv", _BARRED_LIST)
"""Found in or beside any of the data sets, they hold for all of them."""
_PART_FOLDERS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_IMAGE_FOLDER = re.compile(r"images|input|part[ _-]?\d")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods")


@contextmanager
def _without_collection() -> Iterator[None]:
    """The rows form no cycles, and the collector's walks over them took a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def read_dataset(*sources: Path, reading: Reading | None = None) -> Dataset:
    """Each source is a folder with a table and images, the table itself, or a folder per class."""
    for source in sources:
        if not source.exists():
            raise DataError(f"{source}: no such file or folder")
    roots = {source: source if source.is_dir() else source.parent for source in sources}
    folders = {place for root in roots.values() for place in (root, root.resolve().parent)}
    listed = sorted({(folder / name).resolve() for folder in folders for name in _LISTS})
    lists = [table for path in listed if path.is_file() and (table := read_table(path))]
    names = [root.resolve().name for root in roots.values()]
    samples: dict[str, Sample] = {}
    problems: list[str] = []
    reading, titles = reading or Reading(), set()
    for (source, root), name in zip(roots.items(), names, strict=True):
        name = name if names.count(name) == 1 else str(source)
        one, own_titles = _read_one(source, root, name, lists, reading)
        titles |= own_titles
        problems += one.problems
        if repeats := [sample for sample in one.samples if sample.key in samples]:
            files = [sample.path.name for sample in repeats]
            problems.append(f"{source}: {counted('images read already, counted once', files)}")
        samples |= _not_yet_read(one.samples, repeats, samples)
    for title in (*reading.columns.values(), *reading.groups):
        if bare_name(title) not in map(bare_name, titles):
            found = f"; there are {', '.join(sorted(titles))}" if titles else ""
            raise DataError(f"{', '.join(map(str, sources))}: no column '{title}'{found}")
    return Dataset(tuple(roots), tuple(samples[key] for key in sorted(samples)), tuple(problems))


def _not_yet_read(
    samples: Sequence[Sample], repeats: Sequence[Sample], earlier: dict[str, Sample]
) -> dict[str, Sample]:
    """The other images of a repeated one's patient or lesion are to follow it into its part."""
    twins = defaultdict(list)
    for repeat in repeats:
        if (first := earlier[repeat.key]).label != repeat.label:
            raise DataError(
                f"{repeat.path}: is '{repeat.label}', and '{first.label}' as {first.path}"
            )
        twins[repeat.group].append(repeat.key)
    return {
        s.key: replace(s, twins=(*s.twins, *twins[s.group])) if s.group in twins else s
        for s in samples
        if s.key not in earlier
    }


def _read_one(
    source: Path, root: Path, name: str, lists: list[Table], reading: Reading
) -> tuple[Dataset, set[str]]:
    """Also returns the titles of its tables' columns."""
    photos: list[Path] = []
    others: list[Path] = []
    unread: list[Path] = []
    for path in files_under(str(root)):
        kind = format_at(path)
        (others if kind is None else photos if kind.is_read else unread).append(Path(path))
    if not photos:
        packed = any(path.suffix.lower() == ".zip" for path in others)
        raise DataError(f"{root}: no images found" + ("; unpack the .zip files" if packed else ""))

    candidates = [p for p in others if p.suffix.lower() in TABLE_SUFFIXES and p.is_file()]
    tables = [t for p in candidates if p.name not in _LISTS and (t := read_table(p, reading))]
    chosen = _named_table(source, reading) if source.is_file() else _only_label_table(root, tables)
    side_tables = [table for table in tables if not table.has_labels or table.is_archive_export]
    if chosen is None:
        entries, problems = _from_class_folders(root, photos, others, reading)
    else:
        entries, problems = _from_table(_by_image(chosen, side_tables), photos)

    if unread:
        names = [path.name for path in unread]
        problems.append(f"{root}: {counted('pictures in a format that is not read', names)}")
    side_tables = [table for table in side_tables if not chosen or table.path != chosen.path]
    used = side_tables + ([chosen] if chosen else [])
    for table in side_tables:
        entries = _with_metadata(entries, table)
    problems += [
        f"{table.path}: {counted('unreadable metadata, taken as unknown', table.unreadable)}"
        for table in used
        if table.unreadable
    ]
    samples, identity_problems = identify(entries, _links(used, lists, entries), name)
    dataset = Dataset((source,), samples, (*problems, *identity_problems))
    if not samples:
        raise DataError(f"{source}: no labelled images; " + "; ".join(dataset.problems))
    return dataset, {title for table in used for title in table.titles if title}


def _plain_name(image: str) -> str:
    """An image's name as a table or a disk may spell it, less its folder, extension and case."""
    name = unicodedata.normalize("NFC", image.rpartition("/")[2].rpartition("\\")[2]).lower()
    stem, suffix = os.path.splitext(name)
    return stem if suffix in BY_SUFFIX else name


def _named_table(path: Path, reading: Reading) -> Table:
    table = read_table(path, reading)
    if table is None or not table.has_labels:
        raise DataError(f"{path}: not a label table; {_what_is_missing(path, reading)}")
    return table


def _what_is_missing(path: Path, reading: Reading) -> str:
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        return "save it as CSV"
    if table := read_table(path, reading):
        return f"of {', '.join(table.titles)}, name the diagnosis with --column label=TITLE"
    return (
        "expected CSV or tab-separated text with the columns image_id and dx; "
        "name others with --column image=TITLE and --column label=TITLE"
    )


def _only_label_table(root: Path, tables: list[Table]) -> Table | None:
    labelled = [table for table in tables if table.has_labels]
    # MILK10k's images come with an export from the Archive, and its ground truth beside them.
    labelled = [table for table in labelled if not table.is_archive_export] or labelled
    # The Dataverse download also holds the ISIC test set's ground truth.
    labelled = [t for t in labelled if "ham10000_metadata" in t.path.name.lower()] or labelled
    if len({table.rows for table in labelled}) > 1:
        names = ", ".join(str(table.path) for table in labelled)
        raise DataError(f"{root}: several label tables ({names}); give --data the one to use")
    return labelled[0] if labelled else None


def _by_image(table: Table, side_tables: list[Table]) -> Table:
    """A row for each image that the side tables give to a labelled lesion."""
    if not table.by_lesion:
        return table
    images: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in (row for side in side_tables for row in side.rows if row.image and row.lesion):
        images[row.lesion.lower()].setdefault(_plain_name(row.image), row)
    if not images:
        raise DataError(
            f"{table.path}: labels lesions and not images, and no table beside it has both an "
            "image column and lesion_id; MILK10k's is its Metadata.csv"
        )
    rows = [
        replace(row, image=image)
        for row in table.rows
        for image in [each.image for each in images[row.lesion.lower()].values()] or [row.lesion]
    ]
    return replace(table, rows=tuple(rows))


def _from_table(table: Table, photos: list[Path]) -> tuple[list[Entry], list[str]]:
    copies = defaultdict(list)
    for photo in photos:
        copies[_plain_name(photo.name)].append(photo)
    entries, missing, unlabelled, listed = [], [], [], set()
    for row in table.rows:
        listed.add(name := _plain_name(row.image))
        if not (name and row.label):
            unlabelled.append(f"line {row.line} {row.image}".strip())
        elif name not in copies:
            missing.append(row.image)
        else:
            path = _one_copy(copies[name], row.image, f"{table.path}: line {row.line}")
            entries.append(Entry(path, name, row.label, metadata=row.metadata))

    unlisted = [
        paths[0].name
        for name, paths in copies.items()
        if name not in listed and not name.endswith("_segmentation")
    ]
    labels = {entry.label for entry in entries}
    known = set(filter(diagnosis_of, labels))
    unfamiliar = sorted(labels - known) if known else []
    reports = {
        "images missing, left out": missing,
        "rows without an image name and exactly one label, left out": unlabelled,
        "images that the table does not list, left out": unlisted,
        "labels that are no known diagnosis": unfamiliar,
    }
    return entries, [f"{table.path}: {counted(k, names)}" for k, names in reports.items() if names]


def _one_copy(copies: list[Path], written: str, where: str) -> Path:
    """Kaggle's archive holds every image twice; different images with one name are ambiguous."""
    if len(copies) > 1:
        ending = "/" + os.path.splitext(written.replace("\\", "/").removeprefix("./"))[0]
        copies = [p for p in copies if p.with_suffix("").as_posix().endswith(ending)] or copies
        if len({image_key(path) for path in copies}) > 1:
            raise DataError(f"{where}: '{written}' could be {copies[0]} or {copies[-1]}")
    return copies[0]


def _from_class_folders(
    root: Path, photos: list[Path], others: list[Path], reading: Reading
) -> tuple[list[Entry], list[str]]:
    entries, loose, depth = [], [], len(root.parts)
    for photo in photos:
        *folders, name = photo.parts[depth:]
        if not folders:
            loose.append(name)
            continue
        if not (label := reading.label(folders[0])):
            continue
        lesion_folder = "/".join(folders[:2]) if len(folders) > 1 else ""
        entries.append(Entry(photo, _plain_name(name), label, lesion_folder))

    labels = {entry.label.lower() for entry in entries}
    if len(labels & _PART_FOLDERS) > 1:
        raise DataError(
            f"{root}: its folders are parts of a split, not classes; "
            "give --data a folder that holds a folder for each class"
        )
    # Image folders such as HAM10000_images_part_1 mean that the table is lost, not two classes.
    if not labels or all(map(_IMAGE_FOLDER.search, labels)):
        sheets = [p for p in others if p.suffix.lower() in (".csv", ".tab", *_SPREADSHEET_SUFFIXES)]
        hint = f"; in {sheets[0].name}, {_what_is_missing(sheets[0], reading)}" if sheets else ""
        raise DataError(f"{root}: no label table, and no folder for each class{hint}")
    problems = [f"{root}: {counted('images outside a class folder, left out', loose)}"]
    return entries, problems if loose else []


def _with_metadata(entries: list[Entry], table: Table) -> list[Entry]:
    """ISIC keeps age, sex and site in a table beside the ground truth."""
    by_name = {_plain_name(row.image): row.metadata for row in table.rows}
    return [
        replace(entry, metadata=entry.metadata.filled_from(by_name[entry.name]))
        if entry.name in by_name
        else entry
        for entry in entries
    ]


def _links(tables: list[Table], lists: list[Table], entries: list[Entry]) -> Links:
    links, here = Links([], [], set()), {entry.name for entry in entries}
    for table in (*tables, *lists):
        is_list = table.path.name in _LISTS
        for row in (row for row in table.rows if row.image):
            name = _plain_name(row.image)
            # Another data set's rows would join lesions of this one, and so change its split.
            if is_list and name not in here:
                continue
            if table.path.name == _BARRED_LIST:
                links.barred.add(name)
            if row.lesion:  # PAD-UFES-20 numbers lesions within a patient.
                links.lesions.append((name, f"lesion/{row.patient}/{row.lesion}".lower()))
            if row.patient:
                links.patients.append((name, f"patient/{row.patient.lower()}"))
            if row.twin:
                links.lesions.append((name, _plain_name(row.twin)))
    return links
