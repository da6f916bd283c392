"""Telling a JPEG that lacks only its end marker from one that is cut.

Given an end marker, libjpeg fills whatever is missing without a word. So the file is decoded with
different bytes before the marker: they change the pixels only if the picture's data is not whole.
"""

import hashlib
import io
import re
import struct

from PIL import JpegImagePlugin

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")  # restart markers belong to the scan
_SEQUENTIAL, _PROGRESSIVE, _SCAN = (0xC0, 0xC1), (0xC2, 0xCA), 0xDA
# A decoder that lacks only a few bits reads no more than those, so the first bits vary most.
_FILLERS = [
    first + hashlib.shake_128(first).digest(256).replace(b"\xff", b"")
    for first in (b"\x00", b"\x29", b"\x52", b"\x6c", b"\x94", b"\xca")
]


def decode_unended(data: bytes) -> JpegImagePlugin.JpegImageFile | None:
    """The loaded picture, if all of its data is there."""
    data = data.rstrip(b"\xff")  # half of the marker
    try:
        image = _decoded(data + _END)
        if _whole_components(data) < len(image.getbands()):
            return None
        data = _with_every_block_shown(data)
        pixels = _decoded(data + _END).tobytes()
        for filler in _FILLERS:
            # A scan that is cut between two restart intervals goes on at the next restart marker.
            tail = b"".join(filler + bytes([0xFF, 0xD0 + number]) for number in range(8))
            if _decoded(data + tail + filler + _END).tobytes() != pixels:
                return None
    except (OSError, SyntaxError, IndexError, ValueError, struct.error):
        return None
    return image


def _decoded(data: bytes) -> JpegImagePlugin.JpegImageFile:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    image.load()
    return image


def _segments(data: bytes) -> list[tuple[int, slice]]:
    """Each marker's kind, and where its content lies. Empty if one is cut, or the end is there."""
    segments, at = [], 0
    while marker := _MARKER.search(data, at):
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if at > len(data) or marker[0] == _END:
            return []
        segments.append((marker[1][0], slice(marker.end() + 2, at)))
    return segments


def _whole_components(data: bytes) -> int:
    """How many colour components have scans for the last bit of all 64 coefficients."""
    coefficients: dict[int, set[int]] = {}
    is_progressive = False
    for kind, content in _segments(data):
        is_progressive |= kind in _PROGRESSIVE
        if kind == _SCAN:
            header = data[content]
            first, last, bits = header[-3:] if is_progressive else (0, 63, 0)
            for component in header[1:-3:2] if not bits & 0xF else ():
                coefficients.setdefault(component, set()).update(range(first, last + 1))
    return sum(len(done) >= 64 for done in coefficients.values())


def _with_every_block_shown(data: bytes) -> bytes:
    """The size rounded up, since a cut in the blocks beyond the edge might change no pixel."""
    segments = _segments(data)
    frames = [content for kind, content in segments if kind in _SEQUENTIAL]
    scans = [data[content] for kind, content in segments if kind == _SCAN]
    if not frames or len(scans) > 1 or scans[0][0] == 1:  # only an interleaved scan has such blocks
        return data
    at, sampling = frames[0].start + 1, data[frames[0]][7::3]
    tall, wide = 8 * max(both & 0xF for both in sampling), 8 * (max(sampling) >> 4)
    height, width = struct.unpack_from(">HH", data, at)
    size = struct.pack(">HH", height + -height % tall, width + -width % wide)
    return data[:at] + size + data[at + len(size) :]
