"""What a table may say about an image besides its label, in one spelling."""

import re
import unicodedata
from dataclasses import dataclass

# By field, the accepted column names without case or punctuation; the first one present is used.
COLUMNS = {
    "source": ("dataset", "source", "clinic", "camera", "attribution"),
    "sex": ("sex", "gender"),
    "age": ("age", "ageapprox", "ageyears"),
    "site": (
        *("localization", "localisation", "anatomsitegeneral", "anatomsitegeneralchallenge"),
        *("bodysite", "site"),
    ),
}
_UNKNOWN = ("unknown", "unk", "none", "missing", "not known", "not recorded", "unspecified")
_SEXES = {"m": "male", "man": "male", "f": "female", "woman": "female"}
_AGE_ENDING = re.compile(r"\s*(\+|y|yo|yrs?|years?( old)?)$")
_OLDEST = 120


@dataclass(frozen=True)
class Metadata:
    """Text is in lower case. None means unknown."""

    source: str | None = None
    sex: str | None = None
    age: float | None = None
    site: str | None = None

    def filled_from(self, other: "Metadata") -> "Metadata":
        known = {field: value for field, value in vars(self).items() if value is not None}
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
        if not 0 <= age <= _OLDEST:
            raise ValueError("not an age")
        return age
    return _SEXES.get(text, text) if field == "sex" else text
