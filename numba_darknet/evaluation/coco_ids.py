"""Which of COCO's ids the pictures and classes have in a file of results."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, raise_all
from numba_darknet.formats.coco import CocoFile, CocoImage, Id, official_name, read_coco
from numba_darknet.formats.files import plain_path
from numba_darknet.formats.names import number_names
from numba_darknet.formats.text import quote
from numba_darknet.zoo.classes import coco_names

_OFFICIAL_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

Ids = tuple[list[Id], list[Id]]  # of the pictures, and of the classes


def result_ids(pictures: Sequence[Path], names: Sequence[str], annotations: Path | None) -> Ids:
    """Those of `annotations`; else the pictures' stems, and COCO's own ids or the class numbers."""
    if annotations is None:
        images = [_stem_id(picture) for picture in pictures]
        categories = _official_ids(names) or list(range(len(names)))
    else:
        faults: list[DarknetError] = []
        file = read_coco(annotations, faults)
        images = _image_ids(file, pictures, Place(annotations), faults)
        raise_all(faults)
        categories = _category_ids(file, names, Place(annotations))
    _refuse_shared_ids(images, pictures)
    return images, categories


def darknets_ids(pictures: Sequence[Path], names: Sequence[str]) -> Ids:
    """For `eval=coco`: the digits that end a picture's name, and COCO's ids for any classes."""
    if len(names) > len(_OFFICIAL_IDS):
        raise Place("eval=coco").error(
            f"COCO has {len(_OFFICIAL_IDS)} classes, but this network has {len(names)}.",
            "Use nd map --coco-results FILE.",
        )
    images: list[Id] = []
    for picture in pictures:
        if not (digits := re.search("[0-9]+$", picture.stem)):
            raise Place(picture).error(
                "its name does not end in a number, which would be its image_id.",
                "Rename it, or use nd map --coco-results FILE --coco-annotations FILE.",
            )
        images.append(int(digits[0]))
    _refuse_shared_ids(images, pictures)
    return images, _official_ids(names) or list(_OFFICIAL_IDS)


def _stem_id(picture: Path) -> Id:
    number = re.fullmatch("(?:COCO_[a-z]+20[0-9]{2}_)?([0-9]+)", picture.stem)
    return int(number[1]) if number else picture.stem


def _official_ids(names: Sequence[str]) -> list[Id] | None:
    """For COCO's own 80 classes, in any order and in COCO's or Darknet's spelling."""
    ids = dict(zip(map(official_name, coco_names()), _OFFICIAL_IDS, strict=True))
    spelled = [official_name(name) for name in names]
    return [ids[name] for name in spelled] if sorted(spelled) == sorted(ids) else None


def _refuse_shared_ids(images: Sequence[Id], pictures: Sequence[Path]) -> None:
    owners: dict[Id, Path] = {}
    for image_id, picture in zip(images, pictures, strict=True):
        if owners.setdefault(image_id, picture) != picture:
            raise Place(picture).error(
                f"it would share the image_id {image_id!r} with {owners[image_id]}.",
                "Rename one, or use nd map --coco-results FILE --coco-annotations FILE.",
            )


def _image_ids(
    file: CocoFile, pictures: Sequence[Path], place: Place, faults: list[DarknetError]
) -> list[Id]:
    by_name: dict[str, list[CocoImage]] = defaultdict(list)
    for image in file.images:
        by_name[plain_path(image.file_name).name].append(image)
    ids = []
    for picture in pictures:
        images = by_name[picture.name]
        if len(images) > 1:
            path = picture.absolute().as_posix()
            images = [i for i in images if path.endswith(f"/{plain_path(i.file_name).as_posix()}")]
        if len(images) == 1:
            ids.append(images[0].id)
        else:
            fix = "Give the annotations of the validation pictures."
            faults.append(place.error(f"no single image in it is {picture}.", fix))
    return ids


def _category_ids(file: CocoFile, names: Sequence[str], place: Place) -> list[Id]:
    exact = {name: category_id for category_id, name in file.categories.items()}
    ids = {official_name(name): category_id for name, category_id in exact.items()}
    if not (unknown := [name for name in names if official_name(name) not in ids]):
        return [exact.get(name, ids[official_name(name)]) for name in names]
    if list(names) != number_names(len(file.categories)):
        fix = "Give the classes the same names in both files."
        raise place.error(f"it has no category {quote(unknown[0])}.", fix)
    place.warn("the classes have no names, so they are taken to be in the order of its ids.")
    return list(file.categories)
