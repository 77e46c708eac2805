"""Every medical code that the exports use.

The SNOMED CT codes that are written are those of pydicom's dictionary, which the tests compare them
with. Diagnoses have codes of our own, since each class spans several SNOMED CT concepts.
"""

SNOMED = "http://snomed.info/sct"
DERMOSCOPY = ("446078004", "Dermoscopic photography")
PHOTOGRAPHY = ("197157006", "Photography of patient")
SKIN_LESION = ("95324001", "Skin lesion")
SITES = {
    "scalp": ("43067004", "Skin of scalp"),
    "face": ("73897004", "Skin of face"),
    "ear": ("1902009", "Skin of ear"),
    "neck": ("43081002", "Skin of neck"),
    "chest": ("74160004", "Skin of chest"),
    "abdomen": ("75093004", "Skin of abdomen"),
    "back": ("66643007", "Skin of back"),
    "arm": ("371311000", "Skin of upper extremity"),
    "hand": ("33712006", "Skin of hand"),
    "leg": ("371304004", "Skin of lower extremity"),
    "foot": ("60496002", "Skin of foot"),
    "genital": ("60944009", "Skin of external genitalia"),
    "other": ("39937001", "Skin"),
}

SNOMED_DIAGNOSES = {
    **dict.fromkeys(("1162635006", "2092003", "372244006", "70594002", "93655004"), "mel"),
    **dict.fromkeys(("1162767002", "254651007", "28899001"), "scc"),
    "201101007": "akiec",
    "254701007": "bcc",
}
"""For reading reports. Any other code is known by the name that it displays."""

AGE = {"system": "http://loinc.org", "code": "30525-0", "display": "Age"}
YEARS = {"system": "http://unitsofmeasure.org", "code": "a", "unit": "years"}
MACHINE_MADE = {
    "system": "http://terminology.hl7.org/CodeSystem/v3-ObservationValue",
    "code": "AIAST",
    "display": "Artificial Intelligence asserted",
}

CASE_NUMBER = "urn:edge-derm:case"
PART = "urn:edge-derm:part"
DIAGNOSIS = "urn:edge-derm:diagnosis"
ACTION = "urn:edge-derm:action"
TRIAGE = "urn:edge-derm:triage"
