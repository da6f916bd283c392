"""Reading the pictures of a validation list. A score needs every one of them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from numba_darknet.data.batching import Pixels
from numba_darknet.errors import DarknetError, raise_all
from numba_darknet.formats.pictures import read_picture
from numba_darknet.system.background import work_ahead

OnPicture = Callable[[int, int], None]  # gets the numbers of pictures done and in all


def read_all(
    paths: Sequence[Path], channels: int, on_picture: OnPicture | None
) -> Iterator[tuple[int, Pixels]]:
    """Each picture's index and pixels. One error at the end names all that cannot be read."""
    faults: list[DarknetError] = []
    pictures = work_ahead(lambda path: read_picture(path, channels, padded=True), paths)
    for index, picture in enumerate(pictures):
        try:
            pixels = picture.result()
        except DarknetError as error:
            faults.append(error)
        if not faults:  # past a fault there is no score, only more faults to find
            yield index, pixels
        if on_picture:
            on_picture(index + 1, len(paths))
    raise_all(faults)
