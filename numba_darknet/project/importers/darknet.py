"""Darknet's labels: a text file for each picture."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, collecting
from numba_darknet.formats import limits
from numba_darknet.formats.files import exists
from numba_darknet.formats.labels import collect_labels, is_polygon, label_lines, label_path
from numba_darknet.formats.names import number_names
from numba_darknet.formats.text import quote
from numba_darknet.project import class_names
from numba_darknet.project.class_names import NamesFiles, Versions, moved_class
from numba_darknet.project.collection import Collection, Labelled, as_boxes, joined
from numba_darknet.project.importers.frames import turned_upright
from numba_darknet.project.parts import listed_parts
from numba_darknet.project.source import Source, head_of

_LABEL_LINE = re.compile(rb"\W*[0-9.]+([ \t]+[-0-9.e]+){4}")


def files_in(source: Source) -> list[Path]:
    return list(_label_files(source.trial()).values())


def read(source: Source, paths: list[Path]) -> Collection:
    labels = _label_files(source)
    # Without a label file, a picture may just not have had its turn, unless a list vouches for it.
    folders = {picture.parent for picture in labels}
    if unlabelled := [p for p in source.pictures if p not in labels and p.parent in folders]:
        listed = listed_parts(source.trial())
        labels |= {picture: label_path(picture) for picture in unlabelled if picture in listed}
    for path in sorted(set(source.ending_in(".txt")) - set(paths)):
        if _LABEL_LINE.match(head_of(path, 256)):
            second = bool(source.pictures_named(path.stem))
            cause = "its picture has a nearer label file" if second else "its picture is not here"
            source.doubts.add(cause, Place(path), f"{cause}, so these labels are left out.")
    return read_texts(source, {p: labels[p] for p in source.pictures if p in labels})


def read_texts(
    source: Source,
    labels: Mapping[Path, Path],
    declared: Versions | None = None,
    *,
    polygons: bool = False,
) -> Collection:
    """`labels` has the file of each picture. Its numbers mean what the names near that file say."""
    files = NamesFiles(source, declared)
    by_folders: dict[tuple[Path, Path], list[Path]] = defaultdict(list)
    for picture, path in labels.items():
        by_folders[path.parent, picture.parent].append(picture)
    groups = []
    for folders, pictures in by_folders.items():
        with collecting(source.faults):
            versions = files.versions(folders)
            names = _names_meant(source, versions, folders[0])
            # Beside a file of other names, labels would mislead whoever reads them next.
            moved = any(moved_class(other, names or other) for other in versions.values())
            found = (_read_one(source, p, labels[p], names, polygons, moved) for p in pictures)
            groups.append((folders[0], Collection(names or [], list(filter(None, found)))))
    for path in [] if source.choices.names else files.unused():
        source.doubts.add("stray", Place(path), "other names are nearer to the labels, and count.")
    return _with_common_names(source, groups)


def _names_meant(source: Source, versions: Versions, folder: Path) -> list[str] | None:
    """`--names` settles a dispute and renames classes, but takes no name from its boxes."""
    given, own = source.choices.names, class_names.agreed(versions)
    if versions and not own and not given:
        raise class_names.disagreement(versions, folder)
    return own if not given or (own and moved_class(own, given)) else given


def _read_one(
    source: Source, picture: Path, path: Path, names: list[str] | None, polygons: bool, moved: bool
) -> Labelled | None:
    boxes, far = as_boxes(), source.doubts.count("far")
    if exists(path):
        classes = len(names or []) or limits.NAMES.value
        boxes = collect_labels(path, classes, source.faults, source.doubts, polygons=polygons)
    else:
        message = "no such label file; taken as having no objects."
        source.doubts.add("missing", Place(path), message)
    if (header := source.header_of(picture)) is None:
        return None
    size, orientation = header
    converted = moved or path != label_path(picture) or (polygons and _has_polygons(path))
    converted |= source.choices.trust_boxes and source.doubts.count("far") > far  # now clipped
    if source.choices.exif == "ignored" and orientation != 1:
        boxes, converted = turned_upright(boxes, orientation), True
    return Labelled(picture, boxes, size, path, converted=converted)


def _with_common_names(source: Source, groups: list[tuple[Path, Collection]]) -> Collection:
    if not any(group.names for _, group in groups):
        pictures = [one for _, group in groups for one in group.pictures]
        message = "no .names file is here, so classes go by their numbers."
        source.doubts.add("numbers", Place(source.folder), message)
        last = max((int(number) for one in pictures for number in one.boxes[:, 0]), default=0)
        return Collection(number_names(last + 1), pictures)
    if given := source.choices.names:
        for folder, group in groups:
            if unknown := [name for name in group.used_names() if name not in given]:
                cause = f"its class {quote(unknown[0])} is not in --names."
                raise Place(folder).error(cause, "Add it there, or correct it.")
        together = joined([group.with_names(given) for _, group in groups])
    else:
        together = joined([group for _, group in groups])
    for folder, group in groups:
        if move := moved_class(group.names, together.names):
            message = (
                f"classes are renumbered by name: {quote(move[0])} from {move[1]} to {move[2]}."
            )
            source.doubts.add("renumbered", Place(folder), message)
    return together


def _label_files(source: Source) -> dict[Path, Path]:
    """Where training looks; else the text file of the picture's name, in whatever folder."""
    owners: dict[Path, list[Path]] = defaultdict(list)
    for picture in source.pictures:
        if exists(path := label_path(picture)):
            owners[path].append(picture)
    labels = {pictures[0]: path for path, pictures in owners.items()}
    for path, pictures in owners.items():
        if len({picture.parent for picture in pictures}) < len(pictures):
            cause = f"these labels may be for {pictures[0].name} or for {pictures[1].name}."
            source.faults.append(Place(path).error(cause, "Remove or rename one of the pictures."))
    strays: dict[Path, Path] = {}
    for path in source.ending_in(".txt"):
        free = path not in owners and any(p not in labels for p in source.pictures_named(path.stem))
        found = source.find_picture(path.stem, path) if free else None
        if found and found not in labels and strays.setdefault(found, path) != path:
            cause = f"{found} may have these labels, or those in {strays[found]}."
            source.faults.append(Place(path).error(cause, "Remove one of the files."))
    return labels | strays


def _has_polygons(labels: Path) -> bool:
    with suppress(DarknetError):
        return any(is_polygon(line.text) for line in label_lines(labels))
    return False
