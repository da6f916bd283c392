"""The training rules of [yolo] and [Gaussian_yolo]: three passes, whose order matters."""

from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    Vec,
    device,
    integer,
    real,
    sqrt,
    unroll,
    where,
)
from numba_darknet.kernels.maths import LARGEST, absolute, clamp, exp, log
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel
from numba_darknet.layers.heads.anchored import (
    CLASSES,
    OBJECTNESS,
    Grid,
    H,
    Prediction,
    W,
    X,
    Y,
    focal_factor,
    prediction,
)
from numba_darknet.layers.heads.boxes import (
    GIOU,
    MSE,
    Box,
    best_truth,
    cell_of,
    centred,
    giou,
    iou,
    overlap_gradient,
    size_overlap,
    truth_box,
    truth_count,
)

# A prediction that overlaps a truth is spared only if it also believes in some class this much.
LEAST_BELIEF = 0.25
# Of the normal density that [Gaussian_yolo] fits: what widens it, and its constant factor.
DEVIATION_FLOOR, ROOT_OF_TWO_PI = 0.3, 2.5066283


class Loss(Record):
    """`matches` gets two numbers for each picture: its assignments, and their sum of 1 - IoU."""

    grid: Grid
    mask: Floats
    multipliers: Floats
    matches: Floats
    kind: int
    match_kind: int
    smooth_objectness: int
    balanced: int
    ignore_thresh: float
    truth_thresh: float
    iou_thresh: float
    box_weight: float
    object_weight: float
    class_weight: float
    max_delta: float
    smoothing: float
    new_coords: int = 0
    reports_overlap: int = 0
    gaussian: bool = False
    uncertainty_weight: float = 0.0


@kernel
def yolo_objectness_loss(a: Loss, pixel: Pixel, slot: Lanes) -> None:
    """Pass 1: every prediction is background, unless it overlaps a truth well."""
    grid, anchor = a.grid, integer(a.mask[slot.first])
    p = prediction(grid, pixel.image, pixel.y, pixel.x, slot.first, anchor)
    believes = False
    for entry in range(-grid.uncertainties, CLASSES + grid.classes):
        p.delta[entry] = 0.0
        if entry >= CLASSES and p.y[entry] > LEAST_BELIEF:
            believes = True
    objectness = p.y[OBJECTNESS]
    p.delta[OBJECTNESS] = -a.object_weight * objectness
    if not believes and a.truth_thresh >= 1:
        return
    index, best = best_truth(grid.truth, pixel.image, grid.max_boxes, grid.labels, _box(a, p))
    if believes and best > a.ignore_thresh:
        p.delta[OBJECTNESS] = a.object_weight * (best - objectness) if a.smooth_objectness else 0.0
        if a.gaussian and a.smooth_objectness and index >= 0:
            p.delta[OBJECTNESS] = a.object_weight * (best * best - objectness)
            _teach_class(a, p, truth_box(grid.truth, pixel.image, index, grid.labels)[0])
    if index >= 0 and best > a.truth_thresh:
        class_id, truth = truth_box(grid.truth, pixel.image, index, grid.labels)
        target = best * best if a.smooth_objectness else real(1.0)
        p.delta[OBJECTNESS] = a.object_weight * (target - objectness)
        _teach_class(a, p, class_id)
        if a.smooth_objectness:
            entry = CLASSES + class_id
            p.delta[entry] = a.multipliers[class_id] * (target - p.y[entry])
        _teach_box(a, p, truth, class_id)


@kernel
def yolo_box_loss(a: Loss, picture: Pixel, c: Lanes) -> None:
    """Pass 2: each truth, in order, teaches the anchors of its cell that fit its size."""
    grid, image = a.grid, picture.image
    count, missed = real(0.0), real(0.0)
    for index in range(truth_count(grid.truth, image, grid.max_boxes)):
        class_id, truth = truth_box(grid.truth, image, index, grid.labels)
        if class_id < 0:
            continue
        size, best = centred(truth.w, truth.h), _best_anchor(grid, truth)
        row, column = cell_of(truth.y, grid.y.h), cell_of(truth.x, grid.y.w)
        for slot in range(grid.per_cell):
            anchor = integer(a.mask[slot])
            p = prediction(grid, image, row, column, slot, anchor)
            fit = size_overlap(a.match_kind, centred(p.anchor_w, p.anchor_h), size)
            if anchor == best or (a.iou_thresh < 1 and fit > a.iou_thresh):
                box = _box(a, p)
                count += 1
                missed += 1 - (giou(box, truth) if a.kind == GIOU else iou(box, truth))
                _teach_box(a, p, truth, class_id)
                if a.gaussian or not a.smooth_objectness or p.delta[OBJECTNESS] == 0:
                    weight = a.multipliers[class_id] * a.object_weight
                    p.delta[OBJECTNESS] = weight * (1 - p.y[OBJECTNESS])
                _teach_class(a, p, class_id)
    a.matches[2 * image], a.matches[2 * image + 1] = count, missed


@kernel
def add_cell_cost(a: Loss, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    """Pass 3: a box that several classes taught is averaged. Then the squares are added up."""
    grid = a.grid
    for slot in range(grid.per_cell):
        delta = prediction(grid, pixel.image, pixel.y, pixel.x, slot, 0).delta
        squares, taught = delta[OBJECTNESS] * delta[OBJECTNESS], 0
        for entry in range(CLASSES, CLASSES + grid.classes):
            squares += delta[entry] * delta[entry]
            taught += 1 if delta[entry] > 0 else 0
        totals[0] += squares
        for entry in range(-grid.uncertainties, OBJECTNESS):
            if taught > 1 and (a.gaussian or (a.iou_thresh < 1 and delta[OBJECTNESS] != 0)):
                delta[entry] /= taught
            totals[1] += delta[entry] * delta[entry]


@kernel
def finish_yolo_cost(a: Loss, c: Lanes, totals: Registers) -> None:
    cost = totals[0] + totals[1]
    if a.reports_overlap:
        count, missed = real(0.0), real(0.0)
        for image in range(a.grid.y.n):
            count, missed = count + a.matches[2 * image], missed + a.matches[2 * image + 1]
        cost = a.box_weight * where(count > 0, missed / count, 0.0) + a.object_weight * totals[0]
    a.grid.cost.total[0] += a.grid.cost.weight * cost


@device
def _entry(a: Loss, number: int) -> int:
    """Where one of a box's four numbers lies. Its uncertainty, if any, follows it."""
    return 2 * number - OBJECTNESS if a.gaussian else number


@device
def _growth(a: Loss, entry: Vec) -> Vec:
    """A box's side over its anchor's."""
    return 4 * entry * entry if a.new_coords else exp(entry)


@device
def _box(a: Loss, p: Prediction) -> Box:
    x, y = p.y[_entry(a, X)] + p.column, p.y[_entry(a, Y)] + p.row
    w, h = _growth(a, p.y[_entry(a, W)]), _growth(a, p.y[_entry(a, H)])
    return Box(x / a.grid.y.w, y / a.grid.y.h, w * p.anchor_w, h * p.anchor_h)


@device
def _best_anchor(grid: Grid, truth: Box) -> int:
    found, best = 0, real(0.0)
    for anchor in range(grid.anchor_count):
        size = centred(grid.anchors[2 * anchor], grid.anchors[2 * anchor + 1])
        overlap = iou(size, centred(truth.w, truth.h))
        if overlap > best:
            found, best = anchor, overlap
    return found


@device
def _teach_class(a: Loss, p: Prediction, class_id: int) -> None:
    true, multiplier = CLASSES + class_id, a.multipliers[class_id]
    yes, no = 1 - a.smoothing * 0.5, a.smoothing * 0.5
    if p.delta[CLASSES if a.gaussian else true] != 0:
        p.delta[true] = multiplier * (yes - p.y[true])
    elif a.grid.focal:
        factor = focal_factor(p.y[true])
        for entry in range(CLASSES, CLASSES + a.grid.classes):
            p.delta[entry] = (where(entry == true, 1.0, 0.0) - p.y[entry]) * factor
    else:
        for entry in range(CLASSES, CLASSES + a.grid.classes):
            p.delta[entry] = where(entry == true, yes, no) - p.y[entry]
        if a.balanced:
            p.delta[true] *= multiplier * a.class_weight


@device
def _teach_box(a: Loss, p: Prediction, truth: Box, class_id: int) -> None:
    weight = a.box_weight * a.multipliers[class_id]
    if a.gaussian:
        _teach_uncertain_box(a, p, truth, weight)
    elif a.kind == MSE:
        weight *= 2 - truth.w * truth.h
        w, h = truth.w / p.anchor_w, truth.h / p.anchor_h
        p.delta[X] += weight * (truth.x * a.grid.y.w - p.column - p.y[X])
        p.delta[Y] += weight * (truth.y * a.grid.y.h - p.row - p.y[Y])
        p.delta[W] += weight * ((sqrt(w) * 0.5 if a.new_coords else log(w)) - p.y[W])
        p.delta[H] += weight * ((sqrt(h) * 0.5 if a.new_coords else log(h)) - p.y[H])
    else:
        pull = overlap_gradient(a.kind, _box(a, p), truth)
        p.delta[X] += _tamed(a, weight * pull.x)
        p.delta[Y] += _tamed(a, weight * pull.y)
        p.delta[W] += _tamed(a, weight * pull.w * where(a.new_coords != 0, 1.0, exp(p.y[W])))
        p.delta[H] += _tamed(a, weight * pull.h * where(a.new_coords != 0, 1.0, exp(p.y[H])))


@device
def _teach_uncertain_box(a: Loss, p: Prediction, truth: Box, weight: Vec) -> None:
    x, y = truth.x * a.grid.y.w - p.column, truth.y * a.grid.y.h - p.row
    targets = x, y, log(truth.w / p.anchor_w), log(truth.h / p.anchor_h)
    pull = overlap_gradient(a.kind, _box(a, p), truth)
    pulls = pull.x, pull.y, pull.w * exp(p.y[_entry(a, W)]), pull.h * exp(p.y[_entry(a, H)])
    for number in unroll(OBJECTNESS):
        entry = _entry(a, number)
        deviation = p.y[entry + 1]
        miss = (targets[number] - p.y[entry]) / deviation
        density = exp(-0.5 * miss * miss) / (ROOT_OF_TWO_PI * (deviation + DEVIATION_FLOOR))
        scale = 0.5 * (2 - truth.w * truth.h) * density / (density + 1e-9)
        change = scale * miss / deviation if a.kind == MSE else pulls[number]
        widening = scale * (miss * miss / deviation - 1 / (deviation + DEVIATION_FLOOR))
        p.delta[entry] += _tamed(a, weight * change)
        p.delta[entry + 1] += _tamed(a, a.uncertainty_weight * widening)


@device
def _tamed(a: Loss, change: Vec) -> Vec:
    return where(absolute(change) <= LARGEST, clamp(change, -a.max_delta, a.max_delta), 0.0)
