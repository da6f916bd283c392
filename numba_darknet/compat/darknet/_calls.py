"""The calls that do a whole job, which darknet.py builds on the C interface."""

import os
import random
from collections.abc import Sequence
from typing import Any

from numba_darknet.compat.darknet._detections import (
    Box,
    decode_detection,
    do_nms_sort,
    remove_negatives,
)
from numba_darknet.compat.darknet._images import IMAGE, load_image
from numba_darknet.compat.darknet._networks import (
    METADATA,
    AnyPath,
    Handle,
    boxes_in,
    load_net_custom,
    names_in,
    run_on_image,
)
from numba_darknet.compat.darknet._showing import Colour, class_colors
from numba_darknet.formats.datafile import read_data


def load_network(
    config_file: AnyPath, data_file: AnyPath, weights: AnyPath, batch_size: int = 1
) -> tuple[Handle, list[str], dict[str, Colour]]:
    """The network, its class names, and a random colour for each name."""
    data = read_data(os.fsdecode(data_file))
    net = load_net_custom(config_file, weights, 0, batch_size)
    graph = net.graph
    names = data.class_names(graph.classes, graph.path) if graph.heads else names_in(data)
    return net, names, class_colors(names)


def detect_image(
    network: Handle,
    class_names: Sequence[str] | METADATA,
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[tuple[Any, Any, Box]]:
    """`(name, confidence, (x, y, w, h))` in the image's pixels, the least confident first.

    The confidence is text, in percent. Given `load_meta`'s result in place of the names, as
    scripts did before 2020, it answers as `detect` does.
    """
    old_style = isinstance(class_names, METADATA)
    names = _names(class_names) if isinstance(class_names, METADATA) else class_names
    outputs = [y[0] for y in run_on_image(network, image, letterbox=False)]
    detections = boxes_in(network, outputs, (image.w, image.h), thresh, relative=0, letter=0)
    if nms:
        do_nms_sort(detections, len(detections), len(names), nms)
    found = remove_negatives(detections, names, len(detections))
    found.sort(key=lambda detection: detection[1], reverse=old_style)
    return [*found] if old_style else [*decode_detection(found)]


def detect(
    net: Handle,
    meta: METADATA,
    image: AnyPath,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[tuple[bytes, float, Box]]:
    """The objects in a file, best first, with names as bytes and confidences from 0 to 1."""
    return detect_image(net, meta, load_image(image), thresh, hier_thresh, nms)


def classify(net: Handle, meta: METADATA, im: IMAGE) -> list[tuple[bytes, float]]:
    """Every class's name and score, best first."""
    scores = run_on_image(net, im, letterbox=False)[-1].ravel().tolist()
    return sorted(zip(_names(meta), scores, strict=False), key=lambda label: -label[1])


def sample(probs: Sequence[float]) -> int:
    """An index, drawn with a chance in proportion to its value."""
    return random.choices(range(len(probs)), probs)[0]


def c_array(ctype: Any, values: Sequence[Any]) -> Any:
    """A ctypes array of these values."""
    return (ctype * len(values))(*values)


def _names(meta: METADATA) -> list[bytes]:
    return list(meta.names[: meta.classes])
