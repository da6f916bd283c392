"""Reading the JSON files of labelling tools."""

import json
from pathlib import Path
from typing import Any

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds


def load_json(path: Path, what: str) -> Any:
    with open_input(path, what) as (file, size):
        refuse_other_kinds(file.read(HEAD_BYTES), Place(path), what)
        limits.ANNOTATION_BYTES.check(size, Place(path))
        file.seek(0)
        try:
            return json.load(file)
        except (ValueError, RecursionError) as error:
            raise Place(path, getattr(error, "lineno", None)).error(
                f"this is not valid JSON ({error}).", "Mend it, or export it again as UTF-8."
            ) from None


def has(entry: object, **types: Any) -> bool:
    """Whether `entry` is an object with these keys, of these types."""
    return isinstance(entry, dict) and all(isinstance(entry.get(k), t) for k, t in types.items())
