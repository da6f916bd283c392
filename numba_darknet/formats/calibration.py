"""Calibration files: for each layer that may multiply in 8 bits, the range of each input channel.

They are JSON; docs/precision.md gives the keys.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import atomic_write, open_input
from numba_darknet.formats.json_input import has
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds

FORMAT, VERSION = "numba-darknet calibration", 1
LARGEST_VALUE = 1e30  # so that a range's width is finite in float32
_WHAT = "a calibration file"
_ROWS = "low", "high", "mean"
_DIGITS = 3


@dataclass(frozen=True)
class Calibration:
    """`ranges[layer]` is (3, channels): the lowest values, the highest and the means.

    `weight_bits[layer]` is the fewest bits that the layer's weights may have.
    """

    cfg_sha256: str
    weights_sha256: str
    ranges: dict[int, NDArray[np.float32]]
    weight_bits: dict[int, int]


def as_stored(values: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
    """Rounded to the digits that the file keeps."""
    return np.array([_short(row) for row in values], np.float32)


def write_calibration(path: Path, calibration: Calibration) -> None:
    """A line for each layer, so that a person can take one out."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "cfg_sha256": calibration.cfg_sha256,
        "weights_sha256": calibration.weights_sha256,
    }
    entries = (
        {"layer": index, "weight_bits": calibration.weight_bits[index]}
        | dict(zip(_ROWS, map(_short, ranges), strict=True))
        for index, ranges in sorted(calibration.ranges.items())
    )
    layers = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
    with atomic_write(path, marked=True) as file:
        file.write(f'{json.dumps(head)[:-1]}, "layers": [\n{layers}\n]}}\n'.encode())


def read_calibration(path: Path) -> Calibration:
    place, fix = Place(path), "Give a file as nd calibrate wrote it."
    with open_input(path, _WHAT) as (file, size):
        refuse_other_kinds(file.read(HEAD_BYTES), place, _WHAT)
        limits.CALIBRATION_BYTES.check(size, place)
        file.seek(0)
        try:
            content = json.load(file)
        except (ValueError, RecursionError) as error:
            cause = f"this is not {_WHAT}, or it is damaged: it is not valid JSON."
            raise Place(path, getattr(error, "lineno", None)).error(cause, fix) from None
    if not has(content, format=str, version=int) or content["format"] != FORMAT:
        raise place.error(f"this is JSON, but not {_WHAT}.", fix)
    if content["version"] != VERSION:
        cause = f"it has version {content['version']}, and this release reads version {VERSION}."
        raise place.error(cause, fix)
    if not has(content, cfg_sha256=str, weights_sha256=str, layers=list):
        raise place.error("it lacks cfg_sha256, weights_sha256 or layers.", fix)

    calibration = Calibration(content["cfg_sha256"], content["weights_sha256"], {}, {})
    for number, entry in enumerate(content["layers"], start=1):
        if not has(entry, layer=int, weight_bits=int, **dict.fromkeys(_ROWS, list)):
            cause = f"entry {number} of its layers lacks layer, weight_bits, low, high or mean."
            raise place.error(cause, fix)
        index, bits, rows = entry["layer"], entry["weight_bits"], [entry[key] for key in _ROWS]
        if index in calibration.ranges:
            raise place.error(f"it holds layer {index} twice.", fix)
        if bits not in (7, 8):
            raise place.error(f"weight_bits of layer {index} is neither 7 nor 8.", fix)
        if len(set(map(len, rows))) > 1 or not all(map(_is_range, *rows)):
            cause = f"layer {index} does not have numbers low <= mean <= high for each channel."
            raise place.error(cause, fix)
        calibration.ranges[index], calibration.weight_bits[index] = np.array(rows, np.float32), bits
    return calibration


def _is_range(low: Any, high: Any, mean: Any) -> bool:
    are_numbers = {type(low), type(high), type(mean)} <= {int, float}
    return are_numbers and -LARGEST_VALUE <= low <= mean <= high <= LARGEST_VALUE


def _short(values: NDArray[np.floating[Any]]) -> list[float]:
    return [float(f"{value:z.{_DIGITS}g}") for value in values.tolist()]
