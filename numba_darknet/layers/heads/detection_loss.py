"""The training rules of [detection]. A cell has one truth at most, so cells are independent."""

from numba_darknet.graph.emitter import SEED, SEEN, Truth
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Vec,
    Words,
    device,
    integer,
    lanes,
    real,
    sqrt,
    uniform,
    where,
)
from numba_darknet.kernels.maths import LARGEST
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor
from numba_darknet.layers.heads.boxes import Box, cell_of, iou, truth_count, truth_label

LEAST_SIDE = 0.001
FORCED_AREA = 0.1
RANDOM_PICTURES = 64000


class Loss(Record):
    y: Tensor
    delta: Tensor
    truth: Truth
    counters: Words
    salt: int
    side: int
    classes: int
    per_cell: int
    max_boxes: int
    roots: int
    rescore: int
    forced: int
    random: int
    object_scale: float
    noobject_scale: float
    class_scale: float
    coord_scale: float


@kernel
def detection_loss(a: Loss, pixel: Pixel, c: Lanes) -> None:
    y, delta = a.y.data + pixel.image * a.y.step, a.delta.data + pixel.image * a.delta.step
    cells, cell = a.side * a.side, pixel.y * a.side + pixel.x
    confidences = cells * a.classes + cell * a.per_cell
    boxes = cells * (a.classes + a.per_cell) + cell * a.per_cell * 4
    for slot in range(a.per_cell):
        delta[confidences + slot] = -a.noobject_scale * y[confidences + slot]
    for entry in range(boxes, boxes + 4 * a.per_cell):
        delta[entry] = 0.0
    class_id, truth = _first_truth(a, pixel)
    for k in range(a.classes):
        error = where(k == class_id, 1.0, 0.0) - y[cell * a.classes + k]
        delta[cell * a.classes + k] = where(class_id >= 0, a.class_scale * error, 0.0)
    if class_id < 0:
        return

    x_in_cell, y_in_cell = truth.x * a.side - pixel.x, truth.y * a.side - pixel.y
    wanted = Box(x_in_cell / a.side, y_in_cell / a.side, truth.w, truth.h)
    slot = _responsible(a, y + boxes, wanted)
    if a.forced:
        slot = 1 if truth.w * truth.h < FORCED_AREA else 0
    if a.random and a.counters[SEEN] < RANDOM_PICTURES:
        slot = integer(uniform(a.counters[SEED] + a.salt, lanes(1, pixel.at)) * a.per_cell)
    box, box_delta = y + (boxes + 4 * slot), delta + (boxes + 4 * slot)
    target = iou(_box(a, box), wanted) if a.rescore else real(1.0)
    delta[confidences + slot] = a.object_scale * (target - y[confidences + slot])
    box_delta[0] = a.coord_scale * (x_in_cell - box[0])
    box_delta[1] = a.coord_scale * (y_in_cell - box[1])
    box_delta[2] = a.coord_scale * ((sqrt(truth.w) if a.roots else truth.w) - box[2])
    box_delta[3] = a.coord_scale * ((sqrt(truth.h) if a.roots else truth.h) - box[3])


@device
def _first_truth(a: Loss, cell: Pixel) -> tuple[int, Box]:
    for index in range(truth_count(a.truth, cell.image, a.max_boxes)):
        class_id, box = truth_label(a.truth, cell.image, index, a.classes)
        inside = cell_of(box.y, a.side) == cell.y and cell_of(box.x, a.side) == cell.x
        if class_id >= 0 and inside and box.w >= LEAST_SIDE and box.h >= LEAST_SIDE:
            return class_id, box
    return -1, Box(real(0.0), real(0.0), real(0.0), real(0.0))


@device
def _box(a: Loss, raw: Floats) -> Box:
    w, h = raw[2], raw[3]
    return Box(raw[0] / a.side, raw[1] / a.side, w * w if a.roots else w, h * h if a.roots else h)


@device
def _responsible(a: Loss, boxes: Floats, wanted: Box) -> int:
    """The box that overlaps most or, if none does, the nearest."""
    found, best = 0, real(-LARGEST)
    for slot in range(a.per_cell):
        box = _box(a, boxes + 4 * slot)
        overlap = iou(box, wanted)
        merit = where(overlap > 0, overlap, -_squared_distance(box, wanted))
        if merit > best:
            found, best = slot, merit
    return found


@device
def _squared_distance(p: Box, g: Box) -> Vec:
    x, y, w, h = p.x - g.x, p.y - g.y, p.w - g.w, p.h - g.h
    return x * x + y * y + w * w + h * h
