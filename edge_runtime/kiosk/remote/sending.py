"""A case to the FHIR server, a resource at a time.

Servers limit a transaction's entries and size, and not all of them rewrite its inner links. Sent
singly, each resource links to ids that the server gave, and the request appears only once all that
it needs is there.
"""

import base64
import io
import json
import re
from collections.abc import Sequence

from PIL import Image

from edge_runtime.kiosk.exports.fhir import Json
from edge_runtime.kiosk.remote.link import Link
from edge_runtime.kiosk.remote.transport import LinkError

_INNER_LINK = re.compile(r'(?<="reference": ")urn:uuid:[0-9a-f-]{36}')
_SMALL_JPEG_BYTES = 720_000
"""As base64 in its resource, this stays under the 1 MiB that Medplum takes."""


def send_bundle(link: Link, bundle: Json, earlier_requests: Sequence[str]) -> str:
    """Gives the id of the ServiceRequest. Sending the same bundle again makes nothing new."""
    places: dict[str, str] = {}
    for entry in bundle["entry"]:
        linked = json.loads(_INNER_LINK.sub(lambda found: places[found[0]], json.dumps(entry)))
        resource = linked["resource"]
        if resource["resourceType"] == "ServiceRequest" and earlier_requests:
            resource["replaces"] = [{"reference": f"ServiceRequest/{r}"} for r in earlier_requests]
        try:
            places[entry["fullUrl"]] = link.create(linked)
        except LinkError as error:
            if not (error.is_refusal and resource["resourceType"] == "Media" and _shrink(resource)):
                raise
            places[entry["fullUrl"]] = link.create(linked)
    (request,) = (place for place in places.values() if place.startswith("ServiceRequest/"))
    return request.partition("/")[2]


def _shrink(media: Json) -> bool:
    """Whether the photo was large enough for its size to be why it was refused."""
    jpeg = base64.b64decode(media["content"]["data"])
    if len(jpeg) <= _SMALL_JPEG_BYTES:
        return False
    with Image.open(io.BytesIO(jpeg)) as photo:
        scale = 1.0
        while len(jpeg) > _SMALL_JPEG_BYTES:
            size = round(scale * photo.width), round(scale * photo.height)
            photo.resize(size, Image.Resampling.LANCZOS).save(
                file := io.BytesIO(), "JPEG", quality=88
            )
            jpeg, scale = file.getvalue(), 0.85 * scale
    media["width"], media["height"] = size
    media["content"]["data"] = base64.b64encode(jpeg).decode()
    return True
