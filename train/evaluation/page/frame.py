"""What every page has: its style, a list of its sections, and the notice."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from edge_runtime import __version__
from edge_runtime.diagnoses import NOTICE
from train.evaluation.page.markup import tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def framed(
    title: str, preamble: Sequence[Element], sections: Mapping[str, Sequence[Element]]
) -> bytes:
    style = tag("style")
    style.text = files("train.evaluation.page").joinpath("style.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        style,
    )
    anchor = {name: name.lower().replace(" ", "-") for name in sections}
    body = tag(
        "body",
        tag("header", tag("h1", title), *preamble),
        tag("nav", *(tag("a", name, href=f"#{anchor[name]}") for name in sections)),
        tag(
            "main",
            *(
                tag("section", tag("h2", name), *content, id=anchor[name])
                for name, content in sections.items()
            ),
        ),
        tag("footer", f"edge-derm {__version__}. {NOTICE}"),
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{page}\n".encode()
