"""Reading the pictures of a validation list. A score needs every one of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from numba_darknet.data.batching import Pixels
from numba_darknet.errors import DarknetError, raise_all
from numba_darknet.formats.pictures import read_picture
from numba_darknet.system.background import Task, work_ahead

Result = TypeVar("Result")
OnPicture = Callable[[int, int], None]  # gets the numbers of pictures done and in all


def read_all(
    paths: Sequence[Path], channels: int, on_picture: OnPicture | None
) -> Iterator[tuple[int, Pixels]]:
    """Each picture's index and pixels."""
    pictures = work_ahead(lambda path: read_picture(path, channels, padded=True), paths)
    return all_results(pictures, len(paths), on_picture)


def all_results(
    pictures: Iterable[Task[Result]], count: int, on_picture: OnPicture | None
) -> Iterator[tuple[int, Result]]:
    """Each task's index and result. One error at the end names all that cannot be read."""
    faults: list[DarknetError] = []
    for index, picture in enumerate(pictures):
        try:
            result = picture.result()
        except DarknetError as error:
            faults.append(error)
        if not faults:  # past a fault there is no score, only more faults to find
            yield index, result
        if on_picture:
            on_picture(index + 1, count)
    raise_all(faults)
