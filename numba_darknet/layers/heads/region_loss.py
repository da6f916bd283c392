"""The training rules of [region]. Each sets its deltas, so a later truth replaces an earlier."""

from numba_darknet.graph.emitter import SEEN
from numba_darknet.kernels.language import Lanes, Vec, Words, device, real, where
from numba_darknet.kernels.maths import exp, log, logistic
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
    Box,
    best_truth,
    cell_of,
    centred,
    iou,
    truth_box,
    truth_count,
    truth_label,
)

# Until it has seen this many pictures, every prediction is also pulled towards its anchor.
PRIOR_PICTURES, PRIOR_SCALE = 12800, 0.01
# With a tree, a truth whose x and y exceed this says only that the picture shows its class.
NOWHERE = 100000.0
# What `Loss.tree` holds for each class: its parent, and the run of it and its siblings.
PARENT, FIRST_SIBLING, SIBLINGS, TREE_WORDS = range(4)


class Loss(Record):
    grid: Grid
    counters: Words
    tree: Words
    has_tree: int
    bias_match: int
    rescore: int
    classfix: int
    thresh: float
    object_scale: float
    noobject_scale: float
    class_scale: float
    coord_scale: float


@kernel
def region_objectness_loss(a: Loss, pixel: Pixel, slot: Lanes) -> None:
    grid = a.grid
    p = prediction(grid, pixel.image, pixel.y, pixel.x, slot.first, slot.first)
    for entry in range(CLASSES + grid.classes):
        p.delta[entry] = 0.0
    if _class_without_box(a, pixel.image) >= 0:
        return
    index, best = best_truth(grid.truth, pixel.image, grid.max_boxes, grid.labels, _box(grid, p))
    if a.classfix == -1:
        _teach_objectness(p, best, real(a.noobject_scale))
    elif not best > a.thresh:
        _teach_objectness(p, real(0.0), real(a.noobject_scale))
    elif a.classfix > 0 and index >= 0:
        class_id, _ = truth_box(grid.truth, pixel.image, index, grid.labels)
        belief = where(a.classfix == 2, p.y[OBJECTNESS], 1.0)
        _teach_class(a, p, class_id, a.class_scale * belief)
    if a.counters[SEEN] < PRIOR_PICTURES:
        x, y = (real(p.column) + 0.5) / grid.y.w, (real(p.row) + 0.5) / grid.y.h
        _teach_box(grid, p, Box(x, y, p.anchor_w, p.anchor_h), real(PRIOR_SCALE))


@kernel
def region_box_loss(a: Loss, picture: Pixel, c: Lanes) -> None:
    grid, image = a.grid, picture.image
    shown = _class_without_box(a, image)
    if shown >= 0:
        _teach_class(a, _likeliest(a, image, shown), shown, real(a.class_scale))
        return
    for index in range(truth_count(grid.truth, image, grid.max_boxes)):
        class_id, truth = truth_box(grid.truth, image, index, grid.labels)
        if class_id < 0:
            continue
        row, column = cell_of(truth.y, grid.y.h), cell_of(truth.x, grid.y.w)
        chosen, best = 0, real(0.0)
        for anchor in range(grid.per_cell):
            p = prediction(grid, image, row, column, anchor, anchor)
            box = centred(p.anchor_w, p.anchor_h) if a.bias_match else _box(grid, p)
            overlap = iou(centred(box.w, box.h), centred(truth.w, truth.h))
            if overlap > best:
                chosen, best = anchor, overlap
        p = prediction(grid, image, row, column, chosen, chosen)
        _teach_box(grid, p, truth, real(a.coord_scale))
        target = iou(_box(grid, p), truth) if a.rescore else real(1.0)
        _teach_objectness(p, target, real(a.object_scale))
        _teach_class(a, p, class_id, real(a.class_scale))


@device
def _box(grid: Grid, p: Prediction) -> Box:
    x, y = (logistic(p.y[X]) + p.column) / grid.y.w, (logistic(p.y[Y]) + p.row) / grid.y.h
    return Box(x, y, exp(p.y[W]) * p.anchor_w, exp(p.y[H]) * p.anchor_h)


@device
def _teach_objectness(p: Prediction, target: Vec, scale: Vec) -> None:
    objectness = p.y[OBJECTNESS]
    p.delta[OBJECTNESS] = scale * (target - objectness) * objectness * (1 - objectness)


@device
def _teach_box(grid: Grid, p: Prediction, truth: Box, scale: Vec) -> None:
    x, y = logistic(p.y[X]), logistic(p.y[Y])
    p.delta[X] = scale * (truth.x * grid.y.w - p.column - x) * x * (1 - x)
    p.delta[Y] = scale * (truth.y * grid.y.h - p.row - y) * y * (1 - y)
    p.delta[W] = scale * (log(truth.w / p.anchor_w) - p.y[W])
    p.delta[H] = scale * (log(truth.h / p.anchor_h) - p.y[H])


@device
def _teach_class(a: Loss, p: Prediction, class_id: int, scale: Vec) -> None:
    """Among its siblings, and so on up the tree. Without one, all classes are siblings."""
    if a.grid.focal and not a.has_tree:
        scale *= focal_factor(p.y[CLASSES + class_id])
    while class_id >= 0:
        node = a.tree + TREE_WORDS * class_id
        for k in range(node[FIRST_SIBLING], node[FIRST_SIBLING] + node[SIBLINGS]):
            p.delta[CLASSES + k] = scale * (where(k == class_id, 1.0, 0.0) - p.y[CLASSES + k])
        class_id = node[PARENT]


@device
def _class_without_box(a: Loss, image: int) -> int:
    grid = a.grid
    if a.has_tree:
        for index in range(truth_count(grid.truth, image, grid.max_boxes)):
            class_id, box = truth_label(grid.truth, image, index, grid.classes)
            if class_id >= 0 and box.x > NOWHERE and box.y > NOWHERE:
                return class_id
    return -1


@device
def _likeliest(a: Loss, image: int, class_id: int) -> Prediction:
    grid = a.grid
    found, best = prediction(grid, image, 0, 0, 0, 0), real(0.0)
    for row in range(grid.y.h):
        for column in range(grid.y.w):
            for anchor in range(grid.per_cell):
                p = prediction(grid, image, row, column, anchor, anchor)
                belief, node = p.y[OBJECTNESS], class_id
                while node >= 0:
                    belief *= p.y[CLASSES + node]
                    node = a.tree[TREE_WORDS * node + PARENT]
                if belief > best:
                    found, best = p, belief
    return found
