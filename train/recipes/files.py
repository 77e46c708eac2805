"""Recipes as TOML: the built-in tables, and users' files."""

import difflib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import tomllib

from edge_runtime.errors import EdgeDermError
from train.recipes import Recipe

_BUILT_IN = tomllib.loads((Path(__file__).parent / "built_in.toml").read_text("utf-8"))
RECIPE_NAMES = tuple(_BUILT_IN)
_KIND_WORDS = {bool: "true or false", int: "a whole number", float: "a number"}


def read_recipe(model: str, sources: Sequence[str]) -> Recipe:
    """Each source is a built-in recipe's name or a TOML file, and overrides those before it."""
    settings: dict[str, Any] = {}
    for source in sources:
        if source in _BUILT_IN:
            table = _BUILT_IN[source]
            settings |= {k: v for k, v in table.items() if not isinstance(v, dict)}
            settings |= table.get(model, {})
        else:
            settings |= _read_file(Path(source))
    return Recipe(**settings)


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise EdgeDermError(
            f"{path}: no such recipe; give a TOML file, or one of {', '.join(RECIPE_NAMES)}"
        )
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise EdgeDermError(f"{path}: not TOML in UTF-8 ({error})") from error
    known = {setting.name: setting for setting in fields(Recipe)}
    for name, value in settings.items():
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise EdgeDermError(f"{path}: no setting '{name}'; {hint}")
        kind, limits = type(getattr(Recipe, name)), known[name].metadata
        fits = type(value) is kind or (kind, type(value)) == (float, int)
        if not (fits and limits["low"] <= value <= limits["high"]):
            span = "" if kind is bool else " from {low:,} to {high:,}".format(**limits)
            raise EdgeDermError(f"{path}: {name} must be {_KIND_WORDS[kind]}{span}, not {value!r}")
        settings[name] = kind(value)
    return settings
