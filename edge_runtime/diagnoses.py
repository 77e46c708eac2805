"""The one vocabulary of diagnoses, and the notice that goes wherever one is shown."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

NOTICE = "Research software, not a medical device."


class Diagnosis(NamedTuple):
    name: str
    malignant: bool
    published_as: str
    """Its names in ISIC's tables, the ISIC Archive, MILK10k and PAD-UFES-20, between bars."""
    kinds: str = ""
    """Words that a clinician may put before or after any of its names, between bars."""
    melanoma: bool = False


VOCABULARY = {
    "akiec": Diagnosis(
        "actinic keratosis or Bowen's disease",
        True,
        "AK|ACK|actinic keratosis|solar or actinic keratosis|Bowen's disease"
        "|squamous cell carcinoma in situ|squamous cell carcinoma in situ, Bowens disease"
        "|SCC in situ|solar keratosis|intraepithelial carcinoma",
        "pigmented|hypertrophic",
    ),
    "bcc": Diagnosis(
        "basal cell carcinoma", True, "", "nodular|superficial|pigmented|infiltrative|morphoeic"
    ),
    "bkl": Diagnosis(
        "benign keratosis",
        False,
        "SEK|seborrheic keratosis|seborrhoeic keratosis|pigmented benign keratosis|solar lentigo"
        "|lichenoid keratosis|lichen planus like keratosis|SK|seb k|LPLK",
        "pigmented|irritated",
    ),
    "df": Diagnosis("dermatofibroma", False, ""),
    "mel": Diagnosis(
        "melanoma",
        True,
        "melanoma invasive|melanoma in situ|melanoma metastasis|melanoma, NOS"
        "|malignant melanocytic proliferations (melanoma)|MM|lentigo maligna",
        "malignant|cutaneous|invasive|in situ|superficial spreading|nodular|acral|lentiginous"
        "|amelanotic|desmoplastic|lentigo maligna|metastatic",
        melanoma=True,
    ),
    "nv": Diagnosis(
        "melanocytic naevus",
        False,
        "NEV|nevus|naevus|melanocytic nevus|nevi|naevi|mole",
        "benign|common|junctional|compound|dermal|intradermal|congenital|blue|acral"
        "|dysplastic|atypical",
    ),
    "scc": Diagnosis(
        "squamous cell carcinoma",
        True,
        "SCCKA|keratoacanthoma|squamous cell carcinoma, invasive|squamous cell carcinoma, NOS",
        "invasive|cutaneous",
    ),
    "vasc": Diagnosis(
        "vascular lesion",
        False,
        "hemangioma|haemangioma|cherry angioma|angiokeratoma|pyogenic granuloma",
    ),
}
BROAD_LABELS = {
    "benign": Diagnosis("benign, of no named kind", False, "BEN_OTH|INF"),
    "malignant": Diagnosis("malignant, of no named kind", True, "MAL_OTH"),
}
"""For an image of which no more is known, or whose diagnosis is too rare to be a class."""

DIAGNOSES = {code: diagnosis.name for code, diagnosis in VOCABULARY.items()}
MALIGNANT = tuple(code for code, diagnosis in VOCABULARY.items() if diagnosis.malignant)
ISIC_COLUMN_ORDER = ("mel", "nv", "bcc", "akiec", "bkl", "df", "vasc")
_KNOWN = VOCABULARY | BROAD_LABELS


def _bare(label: str) -> str:
    return "".join(filter(str.isalnum, label)).lower()


_CODES = {
    _bare(spelling): code
    for code, diagnosis in _KNOWN.items()
    for spelling in (code, diagnosis.name, *filter(None, diagnosis.published_as.split("|")))
}


@lru_cache(maxsize=1024)
def canonical_label(label: str) -> str:
    """The code of a known diagnosis, however it is spelled; a user's own label as typed."""
    if "?" in label:  # A suspicion is no diagnosis.
        return label.strip()
    if code := _CODES.get(bare := _bare(label)):
        return code
    for code, diagnosis in VOCABULARY.items():
        kinds = "|".join(map(_bare, diagnosis.kinds.split("|")))
        if _CODES.get(re.sub(f"^({kinds})*|({kinds})*$", "", bare)) == code:
            return code
    return label.strip()


def diagnosis_of(label: str) -> Diagnosis | None:
    return _KNOWN.get(canonical_label(label))


def known_malignant(labels: Sequence[str]) -> tuple[str, ...]:
    """The malignant labels, or none if any label is unfamiliar: a partial sum understates risk."""
    known = {label: diagnosis for label in labels if (diagnosis := diagnosis_of(label))}
    if len(known) < len(labels):
        return ()
    return tuple(label for label, diagnosis in known.items() if diagnosis.malignant)


def is_melanoma(label: str) -> bool:
    """For a label that is known to be malignant."""
    diagnosis = diagnosis_of(label)
    return diagnosis.melanoma if diagnosis else "melanoma" in label.lower()
