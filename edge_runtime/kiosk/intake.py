"""Turn a submission into a stored case."""

import hashlib
from collections.abc import Callable, Sequence

from edge_runtime.errors import PhotoError
from edge_runtime.kiosk import uploads
from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.model import gradcams
from edge_runtime.kiosk.records import MODEL_FAILED, Case, NewPhoto, Photo
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import cases


def take_in(
    station: Station, details: Details, files: Sequence[Callable[[], bytes]], key: str, actor: str
) -> tuple[Case, bool]:
    """The case, on the disk, and whether it is new. The same submission gives the same case."""
    contents = [read() for read in files]
    fingerprint = _fingerprint(key.encode(), details.model_dump_json().encode(), *contents)
    with station.store.reading() as db:
        if earlier := cases.repeated(db, fingerprint, station.store.clock.now()):
            return earlier, False
    photos, predictions = [], []
    for position, content in enumerate(contents, 1):
        try:
            pixels, jpeg, thumbnail = uploads.cleaned(content)
        except PhotoError as error:
            raise RefusedError(422, "bad_photo", position=position, cause=error.cause) from error
        predictions.append(prediction := station.model.attempt(content))
        flags = list(prediction.flags) if prediction else [MODEL_FAILED]
        photo_type = station.model.photo_type_of(prediction)
        photo = Photo(*pixels.size, flags, gradcams(prediction), photo_type)
        photos.append(NewPhoto(photo, jpeg, thumbnail))
    case, is_new = cases.add(
        station.store,
        details,
        station.model.assess(predictions),
        photos,
        fingerprint=fingerprint,
        actor=actor,
        # The consent screen names the remote service only while there is one.
        forward=station.settings.fhir_url is not None,
    )
    station.has_mail.set()
    return case, is_new


def _fingerprint(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
