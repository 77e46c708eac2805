"""A case as a FHIR R4 transaction. Each create is conditional, so a repeat makes nothing new."""

import base64
import uuid
from typing import Any

from fhirclient.models.bundle import Bundle

from edge_runtime.kiosk.clock import local_time
from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.outcome import Answer
from edge_runtime.kiosk.records import Case, Photo
from edge_runtime.kiosk.sentences import context_note
from edge_runtime.kiosk.store import cases, documents
from edge_runtime.kiosk.store.database import Store
from edge_runtime.kiosk.wording import Wording

Json = dict[str, Any]


def bundle(store: Store, case: Case, wording: Wording, with_model: bool = True) -> Json:
    """Checked against the R4 resource definitions by fhirclient."""
    parts = _Parts(case, wording)
    media = [
        parts.media(position, photo, cases.image(store, case.number, position))
        for position, photo in enumerate(cases.photos(store, case.number), 1)
    ]
    supporting = [parts.age(), *media]
    devices = []
    if with_model and case.assessment.model:
        devices.append(parts.device())
        supporting.append(parts.prediction(devices[0], media))
    reports = [parts.report(answer, _attachments(store, case, answer)) for answer in case.standing]
    request = parts.request(supporting, with_priority=with_model)
    resources = [parts.patient(), *devices, *supporting, request, *reports]
    document = {
        "resourceType": "Bundle",
        "type": "transaction",
        "identifier": {"system": codes.CASE_NUMBER, "value": case.number},
        "entry": list(map(_entry, resources)),
    }
    Bundle(document, strict=True)
    return document


def _entry(resource: Json) -> Json:
    """Many servers choose every id themselves, so ours travels as an identifier."""
    own, fields = resource["id"], {name: value for name, value in resource.items() if name != "id"}
    fields["identifier"] = [*resource.get("identifier", ()), {"system": codes.PART, "value": own}]
    condition = f"identifier={codes.PART}|{own}"
    request = {"method": "POST", "url": resource["resourceType"], "ifNoneExist": condition}
    return {"fullUrl": f"urn:uuid:{own}", "resource": fields, "request": request}


def _attachments(store: Store, case: Case, answer: Answer) -> list[Json]:
    return [
        {"contentType": kind, "title": title, "data": base64.b64encode(content).decode()}
        for key, title in answer.documents.items()
        for kind, content in filter(None, [documents.find(store, case.number, key)])
    ]


def own_report_ids(case: Case) -> set[str]:
    """Of the reports that the first release sent, which have no identifier to know them by."""
    return {_id(case, f"report/{answer.author}") for answer in case.answers if not answer.report}


def _id(case: Case, part: str) -> str:
    return str(uuid.uuid5(uuid.UUID(case.uuid), part))


def _link(resource: Json) -> Json:
    return {"reference": f"urn:uuid:{resource['id']}"}


def _concept(system: str, code: str, text: str) -> Json:
    return {"coding": [{"system": system, "code": code}], "text": text}


class _Parts:
    def __init__(self, case: Case, wording: Wording) -> None:
        self._case, self._wording = case, wording
        self._received = local_time(case.received).isoformat()
        site = case.details.site
        self._site = _concept(codes.SNOMED, codes.SITES[site][0], wording["sites"][site])

    def patient(self) -> Json:
        details = self._case.details
        return {
            "resourceType": "Patient",
            "id": _id(self._case, "patient"),
            "identifier": [{"value": details.reference}],
            "telecom": [{"system": "other", "value": details.contact}],
            "gender": details.sex,
        }

    def age(self) -> Json:
        return self._about_patient("Observation", "age") | {
            "status": "final",
            "code": {"coding": [codes.AGE]},
            "effectiveDateTime": self._received,
            "valueQuantity": {"value": self._case.details.age, **codes.YEARS},
        }

    def media(self, position: int, photo: Photo, jpeg: bytes) -> Json:
        modality = codes.DERMOSCOPY if photo.photo_type == "dermoscopy" else codes.PHOTOGRAPHY
        return self._about_patient("Media", f"photo/{position}") | {
            "status": "completed",
            "modality": _concept(codes.SNOMED, *modality),
            "createdDateTime": self._received,
            "bodySite": self._site,
            "width": photo.width,
            "height": photo.height,
            "content": {"contentType": "image/jpeg", "data": base64.b64encode(jpeg).decode()},
        }

    def device(self) -> Json:
        assessment = self._case.assessment
        return {
            "resourceType": "Device",
            "id": _id(self._case, "model"),
            "deviceName": [{"name": f"edge-derm {assessment.model}", "type": "model-name"}],
            "version": [{"value": assessment.model_version}],
        }

    def prediction(self, device: Json, media: list[Json]) -> Json:
        assessment, words = self._case.assessment, self._wording
        flags = [words["flags"].get(flag, flag) for flag in assessment.flags]
        notes = (words["export"]["machine_made"], *flags, context_note(assessment, words))
        observation = self._about_patient("Observation", "prediction") | {
            "meta": {"security": [codes.MACHINE_MADE]},
            "status": "preliminary",
            "code": {"text": words["export"]["prediction"]},
            "effectiveDateTime": self._received,
            "bodySite": self._site,
            "device": _link(device),
            "derivedFrom": [_link(photo) for photo in media],
            "interpretation": [
                _concept(codes.TRIAGE, assessment.triage, words["levels"][assessment.triage])
            ],
            "note": [{"text": text} for text in notes if text],
        }
        if assessment.top is None:
            return observation | {"dataAbsentReason": {"text": words["levels"]["unassessable"]}}
        return observation | {
            "valueCodeableConcept": self._diagnosis(assessment.top),
            "component": [
                {"code": self._diagnosis(label), "valueQuantity": {"value": round(probability, 4)}}
                for label, probability in assessment.differential
            ],
        }

    def request(self, supporting: list[Json], with_priority: bool) -> Json:
        case, words = self._case, self._wording
        symptoms = [{"text": words["symptom_names"][name]} for name in case.details.symptoms]
        # FHIR has no level between these two, and `review` must not wait as a routine case does.
        priority = {"urgent": "asap", "routine": "routine"}.get(case.level, "urgent")
        return self._about_patient("ServiceRequest", "request") | {
            "id": case.uuid,
            "identifier": [{"system": codes.CASE_NUMBER, "value": case.number}],
            "status": "active",
            "intent": "order",
            **({"priority": priority} if with_priority else {}),
            "code": {"text": words["export"]["request"]},
            "authoredOn": self._received,
            "reasonCode": [_concept(codes.SNOMED, *codes.SKIN_LESION), *symptoms],
            "bodySite": [self._site],
            "supportingInfo": [_link(resource) for resource in supporting],
        }

    def report(self, answer: Answer, attachments: list[Json]) -> Json:
        action = _concept(codes.ACTION, answer.action, self._wording["actions"][answer.action])
        part = f"answer/{self._case.answers.index(answer)}"
        title = self._wording["export"]["histology" if answer.histology else "report"]
        return self._about_patient("DiagnosticReport", part) | {
            "basedOn": [{"reference": f"urn:uuid:{self._case.uuid}"}],
            "status": "final",
            "code": {"text": title},
            "issued": local_time(answer.at).isoformat(),
            **({"resultsInterpreter": [{"display": answer.author}]} if answer.author else {}),
            **({"presentedForm": attachments} if attachments else {}),
            "conclusionCode": [self._diagnosis(answer.diagnosis), action],
            **({"conclusion": answer.note} if answer.note else {}),
        }

    def _diagnosis(self, label: str) -> Json:
        return _concept(codes.DIAGNOSIS, label, self._wording["diagnoses"].get(label, label))

    def _about_patient(self, kind: str, part: str) -> Json:
        return {"resourceType": kind, "id": _id(self._case, part), "subject": _link(self.patient())}
