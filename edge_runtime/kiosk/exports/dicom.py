"""A photo as a DICOM object of its kind, with the stored JPEG inside it unchanged."""

import io
import uuid
from typing import Any

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from edge_runtime import __version__
from edge_runtime.kiosk.clock import local_time
from edge_runtime.kiosk.exports import codes
from edge_runtime.kiosk.records import Case
from edge_runtime.kiosk.store import cases
from edge_runtime.kiosk.store.database import Store

_MAX_ID_BYTES = 64
# The standard wants these present, and empty when they are not known.
_UNKNOWN = (
    *("PatientName", "PatientBirthDate", "ReferringPhysicianName", "PatientOrientation"),
    *("AcquisitionContextSequence", "Laterality"),
)
_UNKNOWN_OF_DERMOSCOPY = (
    *("PositionReferenceIndicator", "LightSourcePolarization", "EmitterColorTemperature"),
    *("ContactMethod", "OpticalMagnificationFactor"),
)


def photo_object(store: Store, case: Case, position: int) -> bytes:
    jpeg = cases.image(store, case.number, position)
    photo = cases.photos(store, case.number)[position - 1]
    details, taken = case.details, local_time(case.received)
    region = Dataset()
    region.CodeValue, region.CodeMeaning = codes.SITES[details.site]
    region.CodingSchemeDesignator = "SCT"
    # A backslash would split the value in two.
    reference = details.reference.replace("\\", "/").encode()[:_MAX_ID_BYTES]

    attributes: dict[str, Any] = {
        **dict.fromkeys(_UNKNOWN),
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": uid.VLPhotographicImageStorage,
        "SOPInstanceUID": _uid(case, f"photo/{position}"),
        "PatientID": reference.decode(errors="ignore"),
        "PatientSex": {"female": "F", "male": "M", "other": "O"}.get(details.sex, ""),
        "PatientAge": f"{details.age:03}Y",
        "StudyInstanceUID": _uid(case, "study"),
        "StudyID": case.number,
        "AccessionNumber": case.number,
        **dict.fromkeys(("StudyDate", "ContentDate"), f"{taken:%Y%m%d}"),
        **dict.fromkeys(("StudyTime", "ContentTime"), f"{taken:%H%M%S}"),
        "TimezoneOffsetFromUTC": f"{taken:%z}",
        "Modality": "XC",
        "SeriesInstanceUID": _uid(case, "series/photographs"),
        "SeriesNumber": 2,
        "InstanceNumber": position,
        "Manufacturer": "edge-derm",
        "ManufacturerModelName": "kiosk",
        "DeviceSerialNumber": "unknown",
        "SoftwareVersions": __version__,
        "AnatomicRegionSequence": [region],
        "ImageType": ["DERIVED", "PRIMARY"],
        # A face, a fingerprint or a tattoo may show, and nobody has checked.
        "RecognizableVisualFeatures": "YES",
        "LossyImageCompression": "01",
        "LossyImageCompressionMethod": "ISO_10918_1",
        "Rows": photo.height,
        "Columns": photo.width,
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "YBR_FULL_422",
        "PlanarConfiguration": 0,
        "PixelRepresentation": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
    }
    if photo.photo_type == "dermoscopy":  # A series holds one modality.
        attributes |= {
            **dict.fromkeys(_UNKNOWN_OF_DERMOSCOPY),
            "SOPClassUID": uid.DermoscopicPhotographyImageStorage,
            "Modality": "DMS",
            "SeriesInstanceUID": _uid(case, "series"),
            "SeriesNumber": 1,
            "FrameOfReferenceUID": _uid(case, f"frame/{position}"),
        }
    image = Dataset()
    for keyword, value in attributes.items():
        setattr(image, keyword, value)
    image.add_new("PixelData", "OB", encapsulate([jpeg]))
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    file = io.BytesIO()
    image.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _uid(case: Case, part: str) -> str:
    """The same on every export. 2.25 is the root for UUIDs."""
    return f"2.25.{uuid.uuid5(uuid.UUID(case.uuid), part).int}"
