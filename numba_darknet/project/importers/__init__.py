"""Reading labelled pictures in whichever format a folder has them."""

import re
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, raise_all, warn
from numba_darknet.formats.files import exists, missing_file
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection, Source
from numba_darknet.project.importers import coco, darknet, ultralytics, voc

FORMATS = "darknet", "voc", "coco", "ultralytics"
_BY_SUFFIX = {".json": "coco", ".yaml": "ultralytics", ".yml": "ultralytics"}
_UNWRITABLE = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff]")  # JSON and YAML can spell them


def import_pictures(
    path: Path, format: str | None, names: list[str] | None, skip_unreadable: bool
) -> tuple[str, Source, Collection]:
    """`path` is absolute: a folder, a COCO file or a data.yaml. All faults are raised together."""
    if format not in (None, *FORMATS):
        raise Place(f"--format {format}").error("unknown.", f"Use one of {', '.join(FORMATS)}.")
    if not exists(path):
        raise missing_file(path, "a folder of labelled pictures")
    given = [] if path.is_dir() else [path]
    if given and not (format := _BY_SUFFIX.get(path.suffix.lower())):
        raise Place(path).error("not a folder, a COCO .json or a data.yaml.", "Give one of them.")
    source = Source(path.parent if given else path)
    format = format or _format_of(source)
    if format == "ultralytics":
        collection = ultralytics.read(source, _one_yaml(source, given), names)
    elif format == "coco":
        collection = coco.read(source, given or coco.files_in(source), names)
    else:
        collection = (voc if format == "voc" else darknet).read(source, names)

    for name in filter(_UNWRITABLE.search, collection.names):
        cause = f"the class {quote(name)} holds a character that no text file can."
        source.faults.append(Place(path).error(cause, "Rename it."))
    unreadable = source.unreadable
    if unreadable and not skip_unreadable:
        first = DarknetError(f"{unreadable[0]} --skip-unreadable leaves such pictures out.")
        source.faults += [first, *unreadable[1:]]
    raise_all(source.faults)
    if unreadable:
        first_line = str(unreadable[0]).splitlines()[0]
        warn(f"{len(unreadable)} pictures are skipped. The first is {first_line}")
    if not any(len(one.boxes) for one in collection.pictures):
        raise Place(path).error(
            f"no picture here has a box in the format {format}.",
            "Give the folder that holds both pictures and labels, or another --format.",
        )
    source.doubts.report()
    return format, source, collection


def _format_of(source: Source) -> str:
    if ultralytics.files_in(source):
        return "ultralytics"
    # A COCO file is taken to label most pictures. On a tie, the labels that need no conversion win.
    counts = {
        "darknet": darknet.count(source),
        "voc": voc.count(source),
        "coco": len(source.pictures) // 2 + 1 if coco.files_in(source) else 0,
    }
    if not any(counts.values()):
        raise Place(source.folder).error(
            f"{len(source.pictures)} pictures are here, but no labels.",
            "Give a folder with pictures and Darknet's .txt files, Pascal VOC's .xml files, "
            "a COCO .json or an Ultralytics data.yaml.",
        )
    return max(counts, key=counts.__getitem__)


def _one_yaml(source: Source, given: list[Path]) -> Path:
    files = given or ultralytics.files_in(source)
    if len(files) != 1:
        raise Place(source.folder).error(
            f"it holds {len(files)} Ultralytics data files{''.join(f', {p}' for p in files)}.",
            "Give the data.yaml itself in place of the folder.",
        )
    return files[0]
