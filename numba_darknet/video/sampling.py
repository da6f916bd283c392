"""A few frames from all over a video file, in a time that hardly grows with its length."""

from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats.files import open_input
from numba_darknet.video.frames import Converter
from numba_darknet.video.reading import Packets, open_file, packets_of, video_stream
from numba_darknet.video.sources import evenly


def sample_video(path: Path, most: int) -> Generator[NDArray[np.uint8]]:
    """Where there are enough key frames, no others are decoded. Damaged frames are passed over."""
    place, converter = Place(path), None
    with open_input(path, "a video") as (file, _):
        with open_file(file, place) as container:
            are_keys = np.fromiter((one.is_keyframe for one in _packets(container, place)), bool)
        keys = np.flatnonzero(are_keys)
        packets: Collection[int] = range(len(are_keys))
        frames = set(evenly(len(are_keys), most))
        if len(keys) >= most:
            packets, frames = set(keys[evenly(len(keys), most)].tolist()), set(range(most))
        file.seek(0)
        with open_file(file, place) as container:
            for number, frame in enumerate(_decoded(container, place, packets)):
                if number in frames and not frame.is_corrupt:
                    converter = converter or Converter(frame, place)
                    yield converter.pixels(frame)
    if converter is None:
        raise place.error("no frame of this video can be decoded.", "Replace it or leave it out.")


def _packets(container: InputContainer, place: Place) -> Packets:
    index = video_stream(container, place).index
    with suppress(av.FFmpegError):
        yield from (one for one in packets_of(container) if one.stream.index == index and one.size)


def _decoded(
    container: InputContainer, place: Place, chosen: Collection[int]
) -> Iterator[av.VideoFrame]:
    decoder = video_stream(container, place).codec_context
    for number, packet in enumerate(_packets(container, place)):
        if number in chosen:
            with suppress(av.FFmpegError):
                yield from decoder.decode(packet)
                if number + 1 not in chosen:  # the next does not follow on from this one
                    yield from decoder.decode(None)
                    decoder.flush_buffers()
