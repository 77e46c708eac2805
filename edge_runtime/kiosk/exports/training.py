"""Confirmed cases as a folder for `edge-derm train --data`, with no reference, contact or note."""

from collections import Counter
from pathlib import Path

from edge_runtime.kiosk.forms import SYMPTOMS
from edge_runtime.kiosk.outcome import OTHER_DIAGNOSES
from edge_runtime.kiosk.records import MODEL_FAILED, Photo
from edge_runtime.kiosk.store import cases, terms
from edge_runtime.kiosk.store.database import Store
from edge_runtime.support.spreadsheets import writing_csv

TAKEN = "exported"
_COLUMNS = (
    *("image_id", "lesion_id", "dx", "dx_type", "age", "sex", "localization", "photo_type"),
    *SYMPTOMS,
)
_HAM10000_SITES = {"arm": "upper extremity", "leg": "lower extremity", "other": "unknown"}


def write_training_folder(store: Store, folder: Path) -> Counter[str]:
    """Fill an empty folder. Gives the number of cases exported, and left out for each reason."""
    outcomes: Counter[str] = Counter()
    lesions: dict[object, str] = {}
    (folder / "images").mkdir()
    with writing_csv(folder / "metadata.csv", _COLUMNS) as write_row:
        for case in cases.every_case(store):
            details, answer = case.details, case.confirmed
            # Visits that may show one lesion share an id, so that no split can part them.
            place = terms.patient_key(details.reference), details.site
            lesion = lesions.get(case.lesion) or lesions.get(place) or case.uuid
            lesions.setdefault(case.lesion, lesions.setdefault(place, lesion))
            if answer is None or answer.diagnosis in OTHER_DIAGNOSES:
                outcomes["left out, with no single confirmed diagnosis"] += 1
            elif not details.training:
                outcomes["left out, with no consent to training"] += 1
            elif not (photos := _usable_photos(store, case.number)):
                outcomes["left out, with only poor photos"] += 1
            else:
                outcomes[TAKEN] += 1
                basis = "histo" if answer.histology else "clinician"
                site = _HAM10000_SITES.get(details.site, details.site)
                symptoms = ["yes" if name in details.symptoms else "no" for name in SYMPTOMS]
                for position, photo in photos.items():
                    name = f"{case.uuid}_{position}"
                    jpeg = cases.image(store, case.number, position)
                    (folder / "images" / f"{name}.jpg").write_bytes(jpeg)
                    about = (details.age, details.sex, site, photo.photo_type or "")
                    write_row((name, lesion, answer.diagnosis, basis, *about, *symptoms))
    return outcomes


def _usable_photos(store: Store, number: str) -> dict[int, Photo]:
    photos = enumerate(cases.photos(store, number), 1)
    return {position: photo for position, photo in photos if set(photo.flags) <= {MODEL_FAILED}}
