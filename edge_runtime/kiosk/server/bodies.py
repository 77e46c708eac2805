"""Read uploads. A large one waits in a nameless temporary file, not in memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData
from starlette.requests import Request

from edge_runtime.kiosk.errors import RefusedError
from edge_runtime.kiosk.forms import Details
from edge_runtime.kiosk.server.failures import invalid
from edge_runtime.kiosk.settings import MAX_PHOTOS

_IN_MEMORY_BYTES = 1 << 20
_FILE = {"type": "string", "format": "binary"}


@asynccontextmanager
async def one_photo(request: Request) -> AsyncIterator[IO[bytes]]:
    """The whole body, or the only file of a form."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with _form(request) as form:
            if len(files := _files(form)) != 1:
                raise RefusedError(422, "one_photo")
            if form.keys() & {"age", "site", "symptoms"}:  # Ignored, they could lower the triage.
                raise RefusedError(422, "patient_in_form")
            yield files[0]
        return
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        async for chunk in request.stream():
            file.write(chunk)
        yield file


@asynccontextmanager
async def submission(request: Request) -> AsyncIterator[tuple[Details, list[IO[bytes]]]]:
    async with _form(request) as form:
        texts = [
            (name, text) for name, text in form.multi_items() if isinstance(text, str) and text
        ]
        symptoms = [part for name, text in texts if name == "symptoms" for part in text.split(",")]
        try:
            details = Details.model_validate(
                {**dict(texts), "symptoms": [*map(str.strip, symptoms)]}
            )
        except ValidationError as error:
            raise invalid(error.errors()) from None
        if not 1 <= len(files := _files(form)) <= MAX_PHOTOS:
            raise RefusedError(422, "photo_count", most=MAX_PHOTOS)
        yield details, files


def described(*, with_details: bool) -> dict[str, Any]:
    """The request body for OpenAPI, which cannot infer what is read by hand."""
    content: dict[str, Any]
    if with_details:
        form = Details.model_json_schema()
        photos = {"type": "array", "items": _FILE, "minItems": 1, "maxItems": MAX_PHOTOS}
        form["properties"]["photos"] = photos
        form["required"].append("photos")
        content = {"multipart/form-data": {"schema": form}}
    else:
        form = {"type": "object", "properties": {"photo": _FILE}, "required": ["photo"]}
        content = {"multipart/form-data": {"schema": form}, "image/*": {"schema": _FILE}}
    return {
        "requestBody": {"required": True, "content": content},
        "security": [{}, {"HTTPBearer": []}],
    }


@asynccontextmanager
async def _form(request: Request) -> AsyncIterator[FormData]:
    try:
        form = await request.form(max_files=10 * MAX_PHOTOS, max_fields=50, max_part_size=10_000)
    except FormParserError as error:
        raise RefusedError(400, "malformed") from error
    try:
        yield form
    finally:
        await form.close()


def _files(form: FormData) -> list[IO[bytes]]:
    return [value.file for _, value in form.multi_items() if not isinstance(value, str)]
