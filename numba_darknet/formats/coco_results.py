"""Detections in the form that COCO's evaluation reads."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, raise_all
from numba_darknet.formats.coco import CocoFile, CocoImage, Id, read_coco
from numba_darknet.formats.files import atomic_write, plain_path
from numba_darknet.formats.text import quote
from numba_darknet.results import Detection


class CocoResults:
    """The ids are those of `annotations`; without it, the pictures' stems and the class numbers."""

    def __init__(
        self, pictures: Sequence[Path], names: Sequence[str], annotations: Path | None
    ) -> None:
        self._lines: list[str] = []
        self._images: list[Id]
        self._categories: Sequence[Id] = range(len(names))
        faults: list[DarknetError] = []
        if annotations is None:
            self._images = [int(p.stem) if p.stem.isdecimal() else p.stem for p in pictures]
        else:
            file = read_coco(annotations, faults)
            self._images = _image_ids(file, pictures, Place(annotations), faults)
            self._categories = _category_ids(file, names, Place(annotations))
        raise_all(faults)
        owners: dict[Id, Path] = {}
        for image_id, picture in zip(self._images, pictures, strict=True):
            if owners.setdefault(image_id, picture) != picture:
                raise Place(picture).error(
                    f"it would share the image_id {image_id!r} with {owners[image_id]}.",
                    "Rename one, or give the ids with --coco-annotations FILE.",
                )

    def add(self, index: int, detections: Sequence[Detection]) -> None:
        for one in detections:
            left, top, right, bottom = one.xyxy
            result = {
                "image_id": self._images[index],
                "category_id": self._categories[one.class_id],
                "bbox": [round(value, 3) for value in (left, top, right - left, bottom - top)],
                "score": round(one.confidence, 7),
            }
            self._lines.append(json.dumps(result))

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(("[\n" + ",\n".join(self._lines) + "\n]\n").encode())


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
    ids = {name: category_id for category_id, name in file.categories.items()}
    unknown = [name for name in names if name not in ids]
    if not unknown:
        return [ids[name] for name in names]
    cause = f"it has no category {quote(unknown[0])}"
    if len(file.categories) != len(names):
        raise place.error(f"{cause}.", "Give the classes the same names in both files.")
    # Darknet's coco.names spells several of COCO's categories in its own way.
    place.warn(f"{cause}, so the classes are taken to be in the order of its ids.")
    return list(file.categories)
