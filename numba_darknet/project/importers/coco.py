"""COCO: a JSON file for each part of the data."""

from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.coco import CocoFile, CocoImage, read_coco, seems_coco
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection, Labelled, Source, as_boxes
from numba_darknet.project.split import part_named


def files_in(source: Source) -> list[Path]:
    return [path for path in source.ending_in(".json") if seems_coco(path)]


def read(source: Source, paths: list[Path], names: list[str] | None) -> Collection:
    files = {path: read_coco(path, source.faults) for path in paths}
    used = {
        box.category: box.place
        for file in files.values()
        for image in file.images
        for box in image.boxes
    }
    names = names or _used_categories(files, set(used))
    numbers = {name: number for number, name in enumerate(names)}
    source.faults += [
        place.error(f"the class {quote(name)} is not in --names.", "Add it there, or correct it.")
        for name, place in used.items()
        if name not in numbers
    ]
    pictures: dict[Path, Labelled] = {}
    # Files that name a part come first: another may repeat all their pictures.
    for path in sorted(files, key=lambda path: part_named(path.stem) is None):
        for image in files[path].images:
            if (one := _labelled(source, path, image, numbers)) and one.picture in pictures:
                message = f"{quote(image.file_name)} was labelled before; the first labels count."
                source.doubts.add("twice", Place(path), message)
            elif one:
                pictures[one.picture] = one
    return Collection(names, list(pictures.values()))


def _used_categories(files: dict[Path, CocoFile], used: set[str]) -> list[str]:
    """Some tools add a category above the real ones, which would count as 0 in every mAP."""
    known = dict.fromkeys(name for file in files.values() for name in file.categories.values())
    if used and (unused := [name for name in known if name not in used]):
        Place(next(iter(files))).warn(
            f"{len(unused)} categories without a box, such as {quote(unused[0])}, are left out."
        )
    return [name for name in known if name in used]


def _labelled(
    source: Source, path: Path, image: CocoImage, numbers: dict[str, int]
) -> Labelled | None:
    picture = source.find_picture(image.file_name, path)
    if picture is None:
        source.unreadable.append(
            Place(path).error(
                f"its picture {quote(image.file_name)} is not below {source.folder}.",
                "Give the folder that holds both the pictures and the labels.",
            )
        )
    if picture is None or (size := source.size_of(picture)) is None:
        return None
    frame = source.frame(image.size, size, Place(f"{path}: {image.file_name}"))
    rows: dict[bool, list[tuple[float, ...]]] = {False: [], True: []}
    for one in image.boxes:
        if box := source.relative_box(one.corners, frame, one.place):
            rows[one.crowd].append((numbers.get(one.category, 0), *box))
    part = part_named(path.stem)
    return Labelled(picture, as_boxes(rows[False]), size, as_boxes(rows[True]), part)
