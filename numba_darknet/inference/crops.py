"""Each detection as a picture of its own, in a folder for its source."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from numba_darknet.data.batching import Pixels
from numba_darknet.formats.marks import is_marked
from numba_darknet.formats.outputs import is_replaceable
from numba_darknet.postprocess.results import Detection

_NAME = re.compile(r"(?:[0-9]{6,}-)?(?:[0-9]{3,}|id[0-9]+)-.*\.(?:jpg|png)")
_LONGEST_CLASS = 40  # letters


def cut_out(
    pixels: Pixels, found: Sequence[Detection], frame: int | None, suffix: str
) -> Iterator[tuple[str, Pixels]]:
    """Each crop's file name and pixels. A box that lies outside the picture gives none."""
    start = "" if frame is None else f"{frame:06}-"
    for number, one in enumerate(found, start=1):
        left, top, right, bottom = one.xyxy
        crop = pixels[math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)]
        name = re.sub(r"[^\w-]+", "_", one.name)[:_LONGEST_CLASS].strip("_") or one.class_id
        which = f"{number:03}" if one.track_id is None else f"id{one.track_id}"
        if crop.size:
            yield f"{start}{which}-{name}{suffix}", crop


def crops_in(folder: Path) -> list[Path]:
    """The files whose names a crop could take."""
    return sorted(path for path in folder.glob("[0-9i]*") if _NAME.fullmatch(path.name))


def remove_old_crops(folder: Path) -> None:
    """An earlier run's untouched crops would pass for objects of this one."""
    for path in filter(is_marked, crops_in(folder)):
        with suppress(OSError):
            if is_replaceable(path) and not path.is_symlink():
                path.unlink()
