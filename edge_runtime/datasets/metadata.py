"""What a table may say about an image besides its label, in one spelling."""

import re
import unicodedata
from dataclasses import dataclass

from edge_runtime.answers.patient import OLDEST, SYMPTOMS, Patient, region_of
from edge_runtime.answers.triage import PhotoType

# By field, the accepted column names without case or punctuation; the first one present is used.
COLUMNS = {
    "source": ("dataset", "source", "clinic", "camera", "attribution"),
    "sex": ("sex", "gender"),
    "age": ("age", "ageapprox", "ageyears"),
    "site": (
        *("localization", "localisation", "anatomsitegeneral", "anatomsitegeneralchallenge"),
        *("anatomsite1", "bodysite", "site", "region"),
    ),
    "photo_type": ("phototype", "imagetype"),
    "skin_type": ("fitzpatrickskintype", "fitzpatrick", "fitspatrick", "skintype"),
    "skin_tone": ("skintoneclass",),
    "bleeding": ("bleeding", "bleed", "bleeds"),
    "growth": ("growth", "grew", "grown"),
    "change": ("change", "changed"),
    "itching": ("itching", "itch", "itches"),
    "pain": ("pain", "hurt", "hurts"),
    "raised": ("raised", "elevation"),
}
_UNKNOWN = ("unknown", "unk", "none", "missing", "not known", "not recorded", "unspecified")
_SEXES = {"m": "male", "man": "male", "f": "female", "woman": "female"}
_AGE_ENDING = re.compile(r"\s*(\+|y|yo|yrs?|years?( old)?)$")
_ANSWERS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0"), False),
}
_PHOTO_TYPES = {"dermoscopy": r"derm(at)?oscop", "close_up": r"clinical|close.?up"}
_FITZPATRICK = ("i", "ii", "iii", "iv", "v", "vi")


@dataclass(frozen=True)
class Metadata:
    """Text is in lower case. None means unknown."""

    source: str | None = None
    sex: str | None = None
    age: float | None = None
    site: str | None = None
    photo_type: PhotoType | None = None
    skin_type: int | None = None
    """Fitzpatrick's, from 1 to 6, the darkest."""
    skin_tone: int | None = None
    """MILK10k's, from 0, the darkest, to 5."""
    bleeding: bool | None = None
    growth: bool | None = None
    change: bool | None = None
    itching: bool | None = None
    pain: bool | None = None
    raised: bool | None = None
    groups: tuple[tuple[str, str], ...] = ()
    """The title and the text of each further column that was asked for."""

    @property
    def patient(self) -> Patient:
        answers = {name: said for name in SYMPTOMS if (said := getattr(self, name)) is not None}
        return Patient(self.age, region_of(self.site or ""), answers)

    def filled_from(self, other: "Metadata") -> "Metadata":
        known = {field: value for field, value in vars(self).items() if value is not None}
        known["groups"] = tuple(dict((*other.groups, *self.groups)).items())
        return Metadata(**vars(other) | known)


def parse_value(field: str, cell: str) -> str | float | None:
    """The value of a `Metadata` field. Raises `ValueError` if the cell makes no sense as one."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split())
    if not text or text in _UNKNOWN:
        return None
    if "\ufffd" in text:
        raise ValueError("not UTF-8")
    if field == "age":
        age = float(_AGE_ENDING.sub("", text).replace(",", "."))
        if not 0 <= age <= OLDEST:
            raise ValueError("not an age")
        return age
    if field in SYMPTOMS:
        if text not in _ANSWERS:
            raise ValueError("neither yes nor no")
        return _ANSWERS[text]
    if field == "photo_type":
        kinds = [kind for kind, words in _PHOTO_TYPES.items() if re.search(words, text)]
        if len(kinds) != 1:
            raise ValueError("not a kind of photo")
        return kinds[0]
    if field in ("skin_type", "skin_tone"):
        text = text.removeprefix("type ").replace(",", ".")
        number = _FITZPATRICK.index(text) + 1 if text in _FITZPATRICK else float(text)
        if number not in (range(1, 7) if field == "skin_type" else range(6)):
            raise ValueError("not on the scale")
        return int(number)
    return _SEXES.get(text, text) if field == "sex" else text
