"""Turn a submission into a stored case."""

import hashlib
import io
from collections.abc import Sequence
from typing import IO

from edge_runtime.errors import PhotoError
from edge_runtime.kiosk import uploads
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.model import gradcams
from edge_runtime.kiosk.records import MODEL_FAILED, Case, NewPhoto, Photo
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import cases, reserve


def take_in(
    station: Station,
    details: Details,
    files: Sequence[IO[bytes]],
    key: str,
    actor: str,
    visit: str | None = None,
) -> tuple[Case, bool]:
    """The case, on the disk, and whether it is new. The same submission gives the same case."""
    texts = (io.BytesIO(text.encode()) for text in (key + (visit or ""), details.model_dump_json()))
    fingerprint = hashlib.sha256(b"".join(map(_digest, (*texts, *files)))).hexdigest()
    with station.store.reading() as db:
        if earlier := cases.repeated(db, fingerprint, station.store.clock.now()):
            return earlier, False
    photos, predictions = [], []
    for position, file in enumerate(files, 1):
        try:
            size, jpeg, thumbnail = uploads.cleaned(file)
        except PhotoError as error:
            raise RefusedError(422, "bad_photo", position=position, cause=error.cause) from error
        predictions.append(prediction := station.model.attempt(file))
        flags = list(prediction.flags) if prediction else [MODEL_FAILED]
        photo_type = station.model.photo_type_of(prediction)
        photo = Photo(*size, flags, gradcams(prediction), photo_type)
        photos.append(NewPhoto(photo, jpeg, thumbnail))
    case, is_new = cases.add(
        station.store,
        details,
        station.model.assess(predictions, details.patient),
        photos,
        fingerprint=fingerprint,
        actor=actor,
        # The consent screen names the remote service only while there is one.
        forward=station.settings.fhir_url is not None,
        visit=visit,
    )
    reserve.hold(station.store.folder)
    station.has_mail.set()
    return case, is_new


def _digest(file: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.digest()
