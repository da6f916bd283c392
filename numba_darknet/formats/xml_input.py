"""Reading the XML files of labelling tools."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from numba_darknet.errors import Place
from numba_darknet.formats.files import open_input
from numba_darknet.formats.limits import Limit

_LINE = " line"  # an attribute that no file can have


def load_xml(path: Path, what: str, max_bytes: Limit) -> Element:
    """Each element knows its line. No entities are expanded."""
    tree, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        tree.start(tag, {**attributes, _LINE: str(parser.CurrentLineNumber)})

    def refuse_entity(*_: object) -> None:
        place = Place(path, parser.CurrentLineNumber)
        raise place.error("XML entities are not read.", "Write their text in their place.")

    parser.StartElementHandler, parser.EndElementHandler = start, tree.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = tree.data, refuse_entity
    with open_input(path, what) as (file, size):
        max_bytes.check(size, Place(path))
        try:
            parser.ParseFile(file)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise Place(path, parser.CurrentLineNumber).error(
                f"this is not well-formed XML ({error}).", "Mend it, or export it again as UTF-8."
            ) from None
    return tree.close()


def place_of(element: Element, path: Path) -> Place:
    return Place(path, int(element.attrib[_LINE]))
