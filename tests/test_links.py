"""Every link between the pages leads to a file, and to a heading in it."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", one).strip().lower().replace(" ", "-") for one in headings}


def test_no_link_is_broken():
    links = [
        (page.name, page.parent / path if path else page, anchor)
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", prose(page))
    ]
    assert len(links) > 100
    assert [link for link in links if not link[1].exists()] == []
    assert [link for link in links if link[2] and link[2] not in anchors(link[1])] == []
