"""Pascal VOC: an XML file for each picture."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection, Labelled, Source, as_boxes
from numba_darknet.project.importers.darknet import names_in

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_LINE = " line"  # an attribute that no file can have


@dataclass(frozen=True)
class _Object:
    name: str
    box: tuple[float, ...]
    difficult: bool
    place: Place


def count(source: Source) -> int:
    return len(_files(source))


def read(source: Source, names: list[str] | None) -> Collection:
    found: dict[Path, tuple[tuple[int, int], list[_Object]]] = {}
    for path in _files(source):
        try:
            root = _parse(path)
            picture = _picture_of(source, path, root)
            if picture in found:
                raise Place(path).error(f"{picture} has another XML file.", "Remove one of them.")
            if picture and (size := source.size_of(picture)):
                found[picture] = size, _objects(source, path, root, size)
        except DarknetError as error:
            source.faults.append(error)
    if not source.faults and not source.unreadable:
        for picture in source.pictures:
            if picture not in found:
                source.doubts.add("unlabelled", Place(picture), "it has no XML file; left out.")

    used = {one.name: one.place for _, objects in found.values() for one in objects}
    names = names or _own_order(source, set(used))
    numbers = {name: number for number, name in enumerate(names)}
    source.faults += [
        place.error(f"the class {quote(name)} is not in --names.", "Add it there, or correct it.")
        for name, place in used.items()
        if name not in numbers
    ]
    pictures = []
    for picture, (size, objects) in found.items():
        plain, difficult = (
            as_boxes((numbers.get(o.name, 0), *o.box) for o in objects if o.difficult == hard)
            for hard in (False, True)
        )
        pictures.append(Labelled(picture, plain, size, difficult))
    return Collection(names, pictures)


def _files(source: Source) -> list[Path]:
    """One that is named like a picture counts even if it is broken, so that it is reported."""
    return [p for p in source.ending_in(".xml") if source.pictures_named(p.stem) or _seems_voc(p)]


def _seems_voc(path: Path) -> bool:
    with suppress(DarknetError), open_input(path, "an XML file") as (file, _):
        return b"<annotation" in file.read(1024)
    return False


def _parse(path: Path) -> Element:
    """Each element knows its line. No entities are expanded."""
    tree, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, _: object) -> None:
        tree.start(tag, {_LINE: str(parser.CurrentLineNumber)})

    def refuse_entity(*_: object) -> None:
        place = Place(path, parser.CurrentLineNumber)
        raise place.error("XML entities are not read.", "Write their text in their place.")

    parser.StartElementHandler, parser.EndElementHandler = start, tree.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = tree.data, refuse_entity
    with open_input(path, "a Pascal VOC file") as (file, size):
        limits.LABEL_BYTES.check(size, Place(path))
        try:
            parser.ParseFile(file)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise Place(path, parser.CurrentLineNumber).error(
                f"this is not well-formed XML ({error}).", "Mend it, or export it again as UTF-8."
            ) from None
    root = tree.close()
    if root.tag != "annotation":
        raise Place(path).error(
            f"it starts with <{root.tag}>, not with Pascal VOC's <annotation>.",
            "Export the labels as Pascal VOC, COCO or YOLO.",
        )
    return root


def _picture_of(source: Source, path: Path, root: Element) -> Path | None:
    # The file's own name comes first: <filename> goes stale when pictures are renamed.
    written = (root.findtext("filename") or "").strip()
    picture = source.find_picture(path.stem, path) or source.find_picture(written, path)
    if picture is None:
        source.unreadable.append(
            Place(path).error(
                f"its picture, {quote(written or path.stem)}, is not below {source.folder}.",
                "Give the folder that holds both the pictures and the labels.",
            )
        )
    return picture


def _objects(source: Source, path: Path, root: Element, size: tuple[int, int]) -> list[_Object]:
    stated = _number(root, "size/width") or 0, _number(root, "size/height") or 0
    frame = source.frame(stated, size, Place(path))
    objects = []
    for element in root.findall("object"):
        place = Place(path, int(element.attrib[_LINE]))
        name = " ".join((element.findtext("name") or "").split())
        # VOC counts pixels from 1.
        corners = [v - 1 for c in _CORNERS if (v := _number(element, f"bndbox/{c}")) is not None]
        if not name or len(corners) < len(_CORNERS):
            fix = f"Give it a <name>, and a <bndbox> with numbers for {', '.join(_CORNERS)}."
            source.faults.append(place.error("this <object> is incomplete.", fix))
        elif box := source.relative_box(corners, frame, place):
            objects.append(_Object(name, box, _number(element, "difficult") == 1, place))
    return objects


def _number(element: Element, path: str) -> float | None:
    try:
        return float(element.findtext(path) or "")
    except ValueError:
        return None


def _own_order(source: Source, used: set[str]) -> list[str]:
    """That of the folder's names file, if it has one for these classes; else the alphabet's."""
    with suppress(DarknetError):
        if (names := names_in(source)) and used <= set(names):
            return names
    return sorted(used)
