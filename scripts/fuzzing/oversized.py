"""Input just over each limit, made cheaply of sparse files and forged headers."""

import os
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import numba_darknet

MB, GB = 2**20, 2**30
MEMORY_CAP = 2 * GB
_CAPPED_ND = (
    f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_CAP}, {MEMORY_CAP}));"
    "from numba_darknet.cli import main; main()"
)
_NET = "[net]\nwidth=4\nheight=4\nchannels=3\nbatch=2\nmax_batches=1\n"
_HEAD = "[conv]\nfilters=7\nactivation=linear\n[yolo]\nclasses=2\n"
_WEIGHTS_HEADER = struct.pack("<iiiQ", 0, 2, 5, 0)
_DETECT, _CHECK = "detect a.cfg a.weights a.png --names a.names --cpu", "check a.data a.cfg"
_SIDE = 22_361  # the least whose square is over 500 million

Spoil = Callable[[], object]


class Case(NamedTuple):
    limit: str  # as the message gives it
    command: str
    spoil: Spoil


def _sparse(name: str, size: int) -> Spoil:
    return lambda: os.truncate(name, size + 1)


def _text(name: str, start: str, line: str = "", count: int = 0, end: str = "") -> Spoil:
    return lambda: Path(name).write_bytes((start + line * count + end).encode())


def _cfg(text: str) -> Spoil:
    return _text("a.cfg", text)


def _weights() -> None:
    """Of the very size that their cfg needs."""
    Path("a.cfg").write_text("[net]\ninputs=65536\n[connected]\noutput=65536\n")
    os.truncate("a.weights", len(_WEIGHTS_HEADER) + 4 * 65536 * 65537)


def _png() -> None:
    whole = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", _SIDE, _SIDE) + whole[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    Path("a.png").write_bytes(whole[:12] + header + checksum + whole[33:])


def _jpeg() -> None:
    Image.new("RGB", (8, 8)).save("a.png", "JPEG")
    before, mark, after = Path("a.png").read_bytes().partition(b"\xff\xc0\0\x11\x08")
    Path("a.png").write_bytes(before + mark + struct.pack(">HH", _SIDE, _SIDE) + after[4:])


def _webp() -> None:
    Image.new("RGBA", (8, 8)).save("a.png", "WEBP")
    whole = Path("a.png").read_bytes()
    Path("a.png").write_bytes(whole[:24] + 2 * (_SIDE - 1).to_bytes(3, "little") + whole[30:])


_PIXELS, _LIST_LINES = "500,000,000 pixels", "20,000,000 lines"
CASES = {
    "cfg bytes": Case("4,194,304 bytes", _DETECT, _sparse("a.cfg", 4 * MB)),
    "cfg sections": Case("10,000 sections", _DETECT, _text("a.cfg", _NET, "[avg]\n", 10_000)),
    "data bytes": Case("1,048,576 bytes", _CHECK, _sparse("a.data", MB)),
    "names bytes": Case("16,777,216 bytes", _DETECT, _sparse("a.names", 16 * MB)),
    "names": Case("200,000 names", _DETECT, _text("a.names", "", "cat\n", 200_001)),
    "list bytes": Case("4,294,967,296 bytes", _CHECK, _sparse("a.list", 4 * GB)),
    "list lines": Case(_LIST_LINES, _CHECK, _text("a.list", "", "a\n", 20_000_000, "a")),
    "list lines, CR": Case(_LIST_LINES, _CHECK, _text("a.list", "", "a\r", 20_000_001)),
    "label bytes": Case("16,777,216 bytes", _CHECK, _sparse("a.txt", 16 * MB)),
    "boxes": Case("100,000 boxes", _CHECK, _text("a.txt", "", "0 .5 .5 .1 .1\n", 100_001)),
    "line": Case("1,048,576 characters", _CHECK, _text("a.list", "", "a", 20 * MB)),
    "PNG": Case(_PIXELS, _DETECT, _png),
    "JPEG": Case(_PIXELS, _CHECK, _jpeg),
    "WebP": Case(_PIXELS, _CHECK, _webp),
    "input": Case("16,384 pixels", _DETECT, _cfg(_NET.replace("h=4", "h=16385", 1) + _HEAD)),
    "weights": Case("17,179,869,184 bytes", _DETECT, _weights),
}


def prepare(case: Case) -> Callable[[], subprocess.CompletedProcess[str]]:
    """Writes the case into the current folder. The result runs `nd` on it, under the cap."""
    Path("a.cfg").write_text(_NET + _HEAD)
    Path("a.weights").write_bytes(_WEIGHTS_HEADER + bytes(4 * 28))
    Path("a.data").write_text("train=a.list\nvalid=a.list\nnames=a.names\n")
    Path("a.names").write_text("cat\ndog\n")
    Path("a.list").write_text("a.png\n")
    Path("a.txt").write_text("0 .5 .5 .1 .1\n")
    Image.new("RGB", (8, 8)).save("a.png")
    case.spoil()
    # Each thread reserves address space, and the cap should not depend on the number of cores.
    command = [sys.executable, "-c", _CAPPED_ND, *case.command.split(), "--threads", "2"]
    package = str(Path(numba_darknet.__file__).parents[1])
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": package}
    return lambda: subprocess.run(command, env=environment, capture_output=True, text=True)
