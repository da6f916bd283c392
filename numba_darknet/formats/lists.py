"""Picture lists: one path per line."""

from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.addresses import without_secrets
from numba_darknet.formats.files import StrPath, places_tried, plain_path
from numba_darknet.formats.project_folder import locate_from, project_of
from numba_darknet.formats.spelling import is_litter
from numba_darknet.formats.text import Doubts, Line, quote, read_lines

_MISSING_SHOWN = 5


def read_list(path: StrPath, *also_in: Path) -> list[Path]:
    """Each picture is tried in the current folder, then in the list's, then in `also_in`."""
    pictures, missing = scan_list(Path(path), *also_in)
    if missing:
        raise missing
    return pictures


def scan_list(path: Path, *also_in: Path) -> tuple[list[Path], DarknetError | None]:
    """All the paths, found or not, and the error about those that were not."""
    lines = list_lines(path)
    if not lines:
        raise Place(path).error("the list is empty: 0 pictures.", "Write one path per line.")
    folders, project = (path.parent, *also_in), project_of(path)
    pictures: list[Path] = []
    missing: list[Line] = []
    for line in lines:
        found = locate_from(project, line.text, *folders)
        pictures.append(found or (project.join(line.text) if project else plain_path(line.text)))
        if found is None:
            missing.append(line)
    if not missing:
        return pictures, None
    shown = "".join(
        f"\n  {Place(path, number)}: {without_secrets(text)[:300]}"
        for number, text in missing[:_MISSING_SHOWN]
    )
    return pictures, Place(path).error(
        f"{len(missing)} of its {len(lines)} pictures are missing:{shown}",
        "Correct or remove these lines. The first was looked for at "
        f"{places_tried(without_secrets(missing[0].text)[:300], *folders)}",
    )


def list_lines(path: Path) -> list[Line]:
    """Without the ._a.jpg that macOS puts beside a.jpg and the like, which `find` lists too."""
    kept, doubts = [], Doubts()
    for line in read_lines(path, "a picture list", limits.LIST_BYTES, limits.LIST_LINES):
        name = line.text.replace("\\", "/").rpartition("/")[2]
        if is_litter(name):
            message = f"{quote(name)} is a hidden file of macOS or Windows, and is left out."
            doubts.add("litter", Place(path, line.number), message)
        else:
            kept.append(line)
    doubts.report()
    return kept
