"""Build HTML and SVG as a tree, so that no user's text can become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from edge_runtime.support.progress import printable

Content = Element | str


def tag(name: str, /, *content: Content, **attributes: str | float) -> Element:
    """`class_` and `aria_label` stand for `class` and `aria-label`."""
    element = Element(name)
    for key, value in attributes.items():
        text = printable(value) if isinstance(value, str) else f"{value:.4g}"
        element.set(key.rstrip("_").replace("_", "-"), text)
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(item)
        else:
            element.text = (element.text or "") + printable(item)
    return element


def table(name: str, header: Sequence[str], rows: Iterable[Sequence[Element]]) -> Element:
    """A table that scrolls sideways by itself on a narrow screen."""
    head = tag("thead", tag("tr", *(tag("th", title, scope="col") for title in header)))
    body = tag("tbody", *(tag("tr", *cells) for cells in rows))
    scroller = {"class_": "table", "role": "region", "aria_label": name, "tabindex": "0"}
    return tag("div", tag("table", head, body), **scroller)
