"""Building the page as a tree of elements, so that a name can only ever become text."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

Content = Element | str

_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_NAME = 40


def tag(element: str, /, *children: Content, **attributes: object) -> Element:
    """In an attribute's name, a closing underscore is dropped and the others become dashes."""
    spelled = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    parent = Element(element, spelled)
    for child in children:
        if isinstance(child, Element):
            parent.append(child)
        elif len(parent):
            parent[-1].tail = (parent[-1].tail or "") + child
        else:
            parent.text = (parent.text or "") + child
    return parent


def table(headings: Iterable[str], rows: Iterable[Iterable[Content]], **attributes: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body, **attributes)


def shown(name: object, longest: int = _LONGEST_NAME) -> str:
    """With control characters and undecodable bytes escaped, and shortened in the middle."""
    text = _UNSHOWABLE.sub(lambda match: ascii(match.group())[1:-1], str(name))
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}\u2026{text[-half:]}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"
