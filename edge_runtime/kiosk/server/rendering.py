"""Fill the templates. Everything that they print is escaped."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from edge_runtime.answers.patient import WARNING_SIGNS
from edge_runtime.kiosk import forms
from edge_runtime.kiosk.clock import local_time
from edge_runtime.kiosk.priority import LEVELS
from edge_runtime.kiosk.sentences import context_note, percent
from edge_runtime.kiosk.station import Station
from edge_runtime.kiosk.store import queue, terms

_TEMPLATES = Path(__file__).parents[1] / "templates"
_SPACED_NUMBER = re.compile(r"([+(]*\d+(?:[ ().-]+\d+)+)")


def station_of(request: Request) -> Station:
    station: Station = request.app.state.station
    return station


def render(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    template = request.app.state.templates.get_template(f"{name}.html")
    now = station_of(request).store.clock.now()
    return HTMLResponse(template.render(now=now, **values), status)


def isolated(text: str) -> Markup:
    """A patient's text in its own direction, with the groups of a number kept left to right."""
    parts = enumerate(_SPACED_NUMBER.split(text))
    marked = (Markup('<bdo dir="ltr">{}</bdo>').format(p) if at % 2 else p for at, p in parts)
    return Markup("<bdi>{}</bdi>").format(Markup().join(marked))


def templates_for(station: Station) -> Environment:
    words, settings = station.wording, station.settings

    def duration(seconds: float) -> str:
        minutes = max(0, int(seconds // 60))
        days, hours = divmod(minutes // 60, 24)
        unit = "minutes" if minutes < 60 else "hours" if days < 2 else "days"
        hours = hours if unit == "days" else minutes // 60
        unit = "whole_days" if unit == "days" and not hours else unit
        return words["time"][unit].format(minutes=minutes, hours=hours, days=days)

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {}
    environment.filters.update(
        duration=duration,
        percent=percent,
        context_note=lambda assessment: context_note(assessment, words),
        isolated=isolated,
        moment=lambda seconds: local_time(seconds).strftime(words["time"]["moment"]),
        diagnosis=lambda label: words["diagnoses"].get(label, label),
        flag=lambda flag: words["flags"].get(flag, flag),
    )
    environment.globals.update(
        w=words,
        settings=settings,
        station=station,
        forms=forms,
        LEVELS=LEVELS,
        patient_key=terms.patient_key,
        WARNING_SIGNS=WARNING_SIGNS,
        MOST_COUNTED=queue.MOST_COUNTED,
        is_overdue=lambda case, now: queue.is_overdue(case, now, settings),
    )
    return environment
