"""A few of the user's pictures, spread evenly over their sources."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction

from numba_darknet.data.batching import Pixels, is_many
from numba_darknet.errors import DarknetError, Place, collecting
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.video.opening import frames_of
from numba_darknet.video.sources import (
    Camera,
    Footage,
    Stream,
    Video,
    evenly,
    find_sources,
    require_pyav,
)

LIVE_INTERVAL = Fraction(1, 2)  # seconds between the frames that are taken from a camera


def gather(sources: Picture | Iterable[Picture]) -> list[Picture | Footage]:
    """Paths stand for what they do in `nd detect`. Pictures in memory stay as they are."""
    given = list(sources) if is_many(sources) else [sources]
    texts = [os.fspath(one) for one in given if isinstance(one, str | os.PathLike)]
    found: list[Picture | Footage] = [*find_sources(texts)]
    found += [one for one in given if not isinstance(one, str | os.PathLike)]  # type: ignore[misc]
    if not found:
        raise Place("sources").error("no picture is given.", "Give some of your own.")
    for one in found:
        if isinstance(one, Footage):
            require_pyav(one)
    return found


def sample(
    sources: Sequence[Picture | Footage], most: int, channels: int, faults: list[DarknetError]
) -> Iterator[Pixels]:
    """Videos share what the pictures leave of `most`. What cannot be read is added to `faults`."""
    chosen = [sources[index] for index in evenly(len(sources), most)]
    films = sum(isinstance(one, Footage) for one in chosen)
    frames = most - len(chosen) + films
    shares = ((frames + index) // films for index in range(films))
    for source in chosen:
        with collecting(faults):
            if isinstance(source, Video):
                from numba_darknet.video.sampling import sample_video

                pictures: Iterable[Picture] = sample_video(source.path, next(shares))
            elif isinstance(source, Camera | Stream):
                pictures = _watch(source, next(shares))
            else:
                pictures = [source]
            yield from (read_picture(picture, channels) for picture in pictures)


def _watch(source: Footage, count: int) -> Iterator[Pixels]:
    due = Fraction(0)
    with closing(frames_of(source, lambda: False)) as frames:
        for frame in frames:
            if frame.time >= due:
                yield frame.as_shown()
                count, due = count - 1, frame.time + LIVE_INTERVAL
            if not count:
                return
