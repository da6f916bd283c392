"""Rows of a CSV file, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r", "\n"


def csv_line(values: Iterable[str | float | None]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{value}" if _is_formula(value) else value for value in values)
    # The writer quotes only the line breaks that it ends lines with, so it is left at CR LF.
    return line.getvalue().removesuffix("\r\n") + "\n"


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
