"""What patients and clinicians may enter."""

import unicodedata
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from edge_runtime.answers.patient import OLDEST, Patient, answers_to

Sex = Literal["female", "male", "other", "unknown"]
Site = Literal[
    "scalp", "face", "ear", "neck", "chest", "abdomen", "back",
    "arm", "hand", "leg", "foot", "genital", "other",
]  # fmt: skip
Symptom = Literal["bleeding", "growth", "change", "itching", "pain"]
Action = Literal["refer_urgently", "refer", "visit", "retake", "monitor", "discharge"]

SEXES: tuple[Sex, ...] = get_args(Sex)
SITES: tuple[Site, ...] = get_args(Site)
SYMPTOMS: tuple[Symptom, ...] = get_args(Symptom)
ACTIONS: tuple[Action, ...] = get_args(Action)
MAX_NOTE = 4000

_DIRECTION_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def plain_text(text: str) -> str:
    """`text` without the characters that drive a terminal or reverse the words around it."""
    kept = (
        character
        for character in unicodedata.normalize("NFC", text.replace("\t", " "))
        if character == "\n"
        or not (
            unicodedata.category(character) in ("Cc", "Cs") or character in _DIRECTION_OVERRIDES
        )
    )
    return "".join(kept).strip()


def _one_line(value: object) -> object:
    return " ".join(plain_text(value).split()) if isinstance(value, str) else value


def _paragraphs(value: object) -> object:
    return plain_text(value) if isinstance(value, str) else value


def _given(consent: bool) -> bool:
    if not consent:
        raise ValueError("no case is kept without it")
    return consent


def _in_order(symptoms: tuple[Symptom, ...]) -> tuple[Symptom, ...]:
    return tuple(symptom for symptom in SYMPTOMS if symptom in symptoms)


_ONE_LINE = BeforeValidator(_one_line)


class Details(BaseModel):
    """What is asked at the kiosk."""

    # A misspelt `symptoms` that was ignored would lower the priority.
    model_config = ConfigDict(extra="forbid", frozen=True)

    consent: Annotated[bool, AfterValidator(_given), Field(description="Must be true.")]
    reference: Annotated[str, Field(min_length=1, max_length=64), _ONE_LINE]
    contact: Annotated[str, Field(min_length=1, max_length=120), _ONE_LINE]
    age: Annotated[int, Field(ge=0, le=OLDEST)]
    sex: Sex
    site: Site
    symptoms: Annotated[tuple[Symptom, ...], AfterValidator(_in_order)] = ()
    follows: Annotated[
        str, Field(max_length=20, description="An earlier case of the same lesion."), _ONE_LINE
    ] = ""
    training: Annotated[bool, Field(description="Consent to use in training.")] = False

    @property
    def patient(self) -> Patient:
        return Patient(self.age, self.site, answers_to(SYMPTOMS, self.symptoms))


class Draft(BaseModel):
    """A clinician's form, however far it is filled in."""

    diagnosis: Annotated[str, Field(max_length=200)] = ""
    action: Action | None = None
    note: Annotated[str, Field(max_length=MAX_NOTE), BeforeValidator(_paragraphs)] = ""
    histology: bool = False
    version: int
    """Of the case as the clinician saw it."""


class Opinion(Draft):
    """What a clinician records."""

    action: Action
