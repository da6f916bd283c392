import re
from pathlib import Path

import numba_darknet as nd


def test_one_module_imports_what_numba_does_not_document():
    private = re.compile(r"^\s*(from|import) numba\.(?!extending |types )", re.MULTILINE)
    files = Path(nd.__file__).parent.rglob("*.py")
    importers = [file.name for file in files if private.search(file.read_text(encoding="utf-8"))]
    assert importers == ["numba_internals.py"]
