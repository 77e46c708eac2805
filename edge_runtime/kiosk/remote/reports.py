"""Read a remote clinician's DiagnosticReport as an answer."""

import base64
import hashlib
import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from edge_runtime.diagnoses import VOCABULARY, canonical_label
from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.exports.fhir import Json
from edge_runtime.kiosk.forms import ACTIONS, plain_text
from edge_runtime.kiosk.outcome import MALIGNANT_DIAGNOSES, READ_REPORT, UNSURE, WITHDRAWN, Answer
from edge_runtime.kiosk.remote.link import ID, objects
from edge_runtime.kiosk.store.documents import SUFFIXES
from edge_runtime.kiosk.wording import load_wording

_FINISHED = ("final", "amended", "corrected", "appended")
_TAKEN_BACK = ("cancelled", "entered-in-error")
_REQUEST = re.compile(f"(?:ServiceRequest/|urn:uuid:)({ID})")
_BINARY = re.compile(f"(?:^|/)Binary/({ID})")
_DISPLAY_ENDING = re.compile(r"( of skin)?( \([\w ]+\))?$", re.IGNORECASE)
_MAX_NOTE, _MAX_DOCUMENTS = 50_000, 10


class Attachment(NamedTuple):
    """A file that can be kept: it came inline, or lies on the server under `binary_id`."""

    key: str
    title: str
    media_type: str
    content: bytes
    binary_id: str


def request_ids(report: Json) -> list[str]:
    references = (str(link.get("reference")) for link in objects(report, "basedOn"))
    return [found[1] for reference in references if (found := _REQUEST.search(reference))]


def as_answer(report: Json, diagnoses: Collection[str], now: float) -> Answer | None:
    """None for a draft, for what a machine wrote, and for the kiosk's own."""
    meta = report["meta"] if isinstance(report.get("meta"), dict) else {}
    marks = [mark.get("code") for name in ("security", "tag") for mark in objects(meta, name)]
    if (
        report.get("resourceType") != "DiagnosticReport"
        or not isinstance(report.get("id"), str)
        or report.get("status") not in (*_FINISHED, *_TAKEN_BACK)
        or codes.MACHINE_MADE["code"] in marks
        or any(name.get("system") == codes.PART for name in objects(report, "identifier"))
    ):
        return None
    concepts = objects(report, "conclusionCode")
    codings = [coding for concept in concepts for coding in objects(concept, "coding")]
    named = set(diagnoses).intersection(map(_diagnosis_in, codings))
    # Of several, a cancer is never passed over; `diagnoses` has melanoma first.
    cancers = [label for label in diagnoses if label in named and label in MALIGNANT_DIAGNOSES]
    diagnosis = cancers[0] if cancers else next(iter(named)) if len(named) == 1 else UNSURE
    given = [coding.get("code") for coding in codings if coding.get("system") == codes.ACTION]
    actions = [action for action in ACTIONS if action in given]
    is_in_doubt = cancers and len(named) > 1 and actions[:1] != ["refer_urgently"]
    action = actions[0] if actions and not is_in_doubt else READ_REPORT

    texts = [text for concept in concepts for text in _texts_of(concept, (diagnosis, action))]
    texts += [str(report.get("conclusion", "")), *map(_as_text, objects(report, "presentedForm"))]
    people = objects(report, "resultsInterpreter") + objects(report, "performer")
    names = [str(person["display"]) for person in people if person.get("display")]
    return Answer(
        at=now,
        author=plain_text(names[0])[:80] if names else "",
        diagnosis=diagnosis,
        action=WITHDRAWN if report["status"] in _TAKEN_BACK else action,
        note=plain_text("\n".join(filter(None, texts)))[:_MAX_NOTE],
        report=plain_text(report["id"])[:64],
        documents={each.key: each.title for each in attachments(report)},
    )


def attachments(report: Json) -> list[Attachment]:
    forms = objects(report, "presentedForm")[:_MAX_DOCUMENTS]
    return list(filter(None, map(_as_attachment, forms)))


def _diagnosis_in(coding: Json) -> str | None:
    system, code = coding.get("system"), str(coding.get("code"))
    if system == codes.DIAGNOSIS:
        return code
    if system == codes.SNOMED and code in codes.SNOMED_DIAGNOSES:
        return codes.SNOMED_DIAGNOSES[code]
    label = canonical_label(_DISPLAY_ENDING.sub("", str(coding.get("display"))[:200]))
    return label if label in VOCABULARY else None


def _texts_of(concept: Json, understood: tuple[str, str]) -> list[str]:
    """All that a concept says beyond the codes of ours that the answer shows anyway."""
    texts = [concept.get("text")]
    for coding in objects(concept, "coding"):
        system, code = coding.get("system"), coding.get("code")
        is_shown = system in (codes.DIAGNOSIS, codes.ACTION) and code in understood
        texts.append(coding.get("display") or (None if is_shown else f"{system} {code}"))
    shown = {_names().get(code, code).casefold() for code in understood}
    return list(dict.fromkeys(str(t) for t in texts if t and str(t).casefold() not in shown))


@cache
def _names() -> dict[str, str]:
    return (english := load_wording())["diagnoses"] | english["actions"]


def _as_attachment(form: Json) -> Attachment | None:
    kind, content = str(form.get("contentType")), _inline(form)
    binary_id = found[1] if (found := _BINARY.search(str(form.get("url")))) else ""
    if kind not in SUFFIXES or not (content or binary_id):
        return None
    key = hashlib.sha256(content or binary_id.encode()).hexdigest()[:16]
    title = plain_text(str(form.get("title") or kind))[:80]
    return Attachment(key, title, kind, content, binary_id)


def _as_text(form: Json) -> str:
    """Plain text itself. Of a file that cannot be kept, a mark that there is one on the server."""
    kind = str(form.get("contentType", ""))
    if kind.startswith("text/plain") and (content := _inline(form)):
        return content.decode(errors="replace")
    return "" if _as_attachment(form) else f"[{form.get('title', '')} {kind}]".replace("[ ", "[")


def _inline(form: Json) -> bytes:
    try:
        return base64.b64decode(form.get("data", ""))
    except (TypeError, ValueError):
        return b""
