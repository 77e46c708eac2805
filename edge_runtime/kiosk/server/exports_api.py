"""Downloads."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.exports import table, training
from edge_runtime.kiosk.server.access import Clinician
from edge_runtime.kiosk.server.cases_api import Position, open_case
from edge_runtime.kiosk.store import cases

router = APIRouter(prefix="/api", tags=["exports"], default_response_class=Response)


@router.get("/cases/{number}/fhir")
def export_fhir(visit: Clinician, number: str) -> Response:
    """A FHIR R4 transaction bundle."""
    from edge_runtime.kiosk.exports import fhir  # Slow to import, as is pydicom.

    station = visit.station
    case, is_hidden = open_case(visit, number, "export_fhir")
    bundle = fhir.bundle(station.store, case, station.wording, with_model=not is_hidden)
    headers = _saved_as(f"{case.number}.json")
    return Response(json.dumps(bundle), headers=headers, media_type="application/fhir+json")


@router.get("/cases/{number}/photos/{position}/dicom")
def export_dicom(visit: Clinician, number: str, position: Position) -> Response:
    """A DICOM Dermoscopic Photography object, or a VL Photographic one for any other photo."""
    from edge_runtime.kiosk.exports import dicom

    case = cases.get(visit.station.store, number)
    content = dicom.photo_object(visit.station.store, case, position)
    visit.audit("export_dicom", case.number)
    headers = _saved_as(f"{case.number}-{position}.dcm")
    return Response(content, headers=headers, media_type="application/dicom")


@router.get("/export/cases.csv")
def export_csv(visit: Clinician) -> Response:
    """Every case as a row."""
    station = visit.station
    visit.audit("export_csv_without_model" if station.is_blind(visit.user) else "export_csv")
    with station.store.scratch() as folder:
        path = folder / "cases.csv"
        table.write_table(station.store, path, partial(station.hides_model, visit.user))
        return _download(path, "text/csv")


@router.get("/export/training.zip")
def export_training(visit: Clinician) -> Response:
    """Confirmed cases whose patients agreed, as a folder for `edge-derm train --data`."""
    store = visit.station.store
    visit.audit("export_training")
    with store.scratch() as scratch:
        (folder := scratch / "training").mkdir()
        if not training.write_training_folder(store, folder)[training.TAKEN]:
            raise RefusedError(404, "nothing_confirmed")
        return _download(Path(shutil.make_archive(str(folder), "zip", folder)), "application/zip")


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _download(path: Path, media_type: str) -> Response:
    """The file is opened now, so that its name can be removed before it is sent."""

    def chunks(file: BinaryIO) -> Iterator[bytes]:
        with file:
            yield from iter(partial(file.read, 1 << 18), b"")

    headers = _saved_as(path.name) | {"Content-Length": str(path.stat().st_size)}
    return StreamingResponse(chunks(path.open("rb")), headers=headers, media_type=media_type)
