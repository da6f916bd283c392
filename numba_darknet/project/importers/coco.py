"""COCO: a JSON file for each part of the data."""

import re
from pathlib import Path

from numba_darknet.errors import Place, collecting
from numba_darknet.formats.coco import CocoFile, read_coco
from numba_darknet.formats.shapes import Drawing
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.drawings import collect, used_classes
from numba_darknet.project.parts import part_named
from numba_darknet.project.source import Source, head_of

_PEEK_BYTES = 1 << 20
_KEYS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
# COCO's archives have files of the same form for its other tasks.
_OTHER_TASKS = "captions_", "person_keypoints_", "image_info_", "stuff_", "panoptic_"


def files_in(source: Source) -> list[Path]:
    def fits(path: Path) -> bool:
        head = head_of(path, _PEEK_BYTES)
        is_object = head.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"{")
        return is_object and len(set(_KEYS.findall(head))) > (len(head) < _PEEK_BYTES // 2)

    return [p for p in source.ending_in(".json") if not p.name.startswith(_OTHER_TASKS) and fits(p)]


def read(source: Source, paths: list[Path]) -> Collection:
    files: dict[Path, CocoFile] = {}
    for path in paths:
        with collecting(source.faults):
            files[path] = read_coco(path, source.faults)
    # COCO's archive of annotations is one for all parts, whichever pictures were fetched.
    usable = [
        path
        for path, file in files.items()
        if any(image.boxes and source.pictures_named(image.file_name) for image in file.images)
    ]
    for path in [path for path in files if usable and path not in usable]:
        source.doubts.add(
            str(path), Place(path), "it has no box for a picture here, and is left out."
        )
        del files[path]
    drawings = []
    for path, file in files.items():
        part, upright = part_named(path.stem), file.by_label_studio
        for image in file.images:
            if picture := source.find_picture(image.file_name, path):
                drawings.append(Drawing(picture, path, image.size, image.boxes, part, upright))
            else:
                source.lacks(image.file_name, path)
    known = [name for file in files.values() for name in file.categories.values()]
    return collect(source, drawings, used_classes(source, known, drawings))
