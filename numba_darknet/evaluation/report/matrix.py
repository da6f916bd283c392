"""The confusion matrix as a table, and the classes that are most often taken for each other."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from numba_darknet.evaluation.confusion import Cell
from numba_darknet.evaluation.report.markup import table, tag

_MOST_CLASSES = 100
_MOST_PAIRS = 10
_MOST_ROOMY, _MOST_NUMBERED = 10, 40  # classes; with more, cells shrink to keep all in view


def confusion_matrix(cells: Sequence[Cell], names: Sequence[str]) -> list[Element]:
    counts = {(cell["truth"], cell["detected"]): cell["count"] for cell in cells}
    totals: Counter[int | None] = Counter()
    mistakes: Counter[int | None] = Counter()
    for (truth, detected), count in counts.items():
        totals[truth] += count
        for class_id in truth, detected:
            mistakes[class_id] += count if truth != detected else 0
    present = [class_id for class_id, _ in mistakes.most_common() if class_id is not None]
    classes = [*sorted(present[:_MOST_CLASSES]), None]
    titles = {i: "(nothing)" if i is None else names[i] for i in classes}

    def cell(truth: int | None, detected: int | None) -> Element:
        if not (count := counts.get((truth, detected), 0)):
            return tag("td")
        colour = "31,150,96" if truth == detected else "226,74,60"
        shade = f"background:rgba({colour},{0.05 + 0.7 * (count / totals[truth]) ** 0.5:.2f})"
        hint = f"{titles[truth][:16]} \u2192 {titles[detected][:16]}: {count:,}"
        return tag("td", str(count), style=shade, title=hint)

    corner = tag("th", "labelled \u2193  detected \u2192")
    head = tag("tr", corner, *(tag("th", tag("span", titles[i])) for i in classes))
    rows = [tag("tr", tag("th", titles[i]), *(cell(i, j) for j in classes)) for i in classes]
    style = "dense" if len(present) > _MOST_ROOMY else ""
    style += " shades" if len(present) > _MOST_NUMBERED else ""
    matrix = tag("table", tag("thead", head), tag("tbody", *rows), id="matrix", class_=style)
    parts = [tag("div", matrix, class_="scroll")]
    if len(present) > _MOST_NUMBERED:
        parts.append(tag("p", "Point at a cell for its count."))
    if len(present) > _MOST_CLASSES:
        note = f"Of {len(present):,} classes, the {_MOST_CLASSES} with most mistakes are shown."
        parts.append(tag("p", note))
    return parts + _most_confused(cells, names)


def _most_confused(cells: Sequence[Cell], names: Sequence[str]) -> list[Element]:
    rows = []
    for cell in sorted(cells, key=lambda cell: -cell["count"]):
        truth, detected = cell["truth"], cell["detected"]
        if truth is not None and detected is not None and truth != detected:
            rows.append((names[truth], names[detected], f"{cell['count']:,}"))
    listed = table(("labelled as", "detected as", "times"), rows[:_MOST_PAIRS])
    return [tag("h3", "Most often confused"), listed] if rows else []
