"""Every sentence that the pages show comes from wording.toml, or from a translation of it."""

import json
import sys
from pathlib import Path
from string import Formatter

from edge_runtime.answers.refusal import ADVICE
from edge_runtime.diagnoses import DIAGNOSES
from edge_runtime.errors import EdgeDermError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_ENGLISH = Path(__file__).with_name("wording.toml")
Wording = dict[str, dict[str, str]]
# A clinic's own model may have labels and checks of its own.
_OPEN_SECTIONS = ("diagnoses", "flags", "advice")
_RETIRED = {("intake", "logged_in"), ("case", "differ")}
"""A clinic's translation may still have these."""


def english() -> str:
    """wording.toml, with the advice and the names of diagnoses that every front end shares."""
    names = {label: name[0].upper() + name[1:] for label, name in DIAGNOSES.items()}
    text = _ENGLISH.read_text(encoding="utf-8")
    for heading, shared in {"[advice]\n": ADVICE, "[diagnoses]\n": names}.items():
        lines = (f"{key} = {json.dumps(words)}\n" for key, words in shared.items())
        text = text.replace(heading, heading + "".join(lines))
    return text


def load_wording(translation: Path | None = None) -> Wording:
    """English, under whatever `translation` replaces."""
    wording = tomllib.loads(english())
    for section, texts in (_read(translation) if translation else {}).items():
        if section not in wording or not isinstance(texts, dict):
            raise EdgeDermError(f"{translation}: there is no section [{section}]")
        for key, text in texts.items():
            where = f"{translation}: {section}.{key}"
            if (section, key) in _RETIRED:
                continue
            if key not in wording[section] and section not in _OPEN_SECTIONS:
                raise EdgeDermError(f"{where}: there is no such text")
            if not isinstance(text, str) or not text.strip():
                raise EdgeDermError(f"{where}: must be text in quotes, and not empty")
            wanted = _placeholders(wording[section].get(key, ""), where)
            if _placeholders(text, where) != wanted:
                listed = ", ".join(f"{{{name}}}" for name in sorted(wanted)) or "none"
                raise EdgeDermError(f"{where}: its placeholders must be: {listed}")
            wording[section][key] = text
    return wording


def _read(path: Path) -> Wording:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise EdgeDermError(f"{path}: not a TOML file in UTF-8 ({error})") from error


def _placeholders(text: str, where: str) -> set[str]:
    try:
        parts = list(Formatter().parse(text))
    except ValueError as error:
        raise EdgeDermError(f"{where}: {error}") from error
    return {f"{name}{spec}{how or ''}" for _, name, spec, how in parts if name is not None}
