"""The last layers of classifiers and detectors."""

from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.registry import Site, rule
from numba_darknet.formats.tree import Tree
from numba_darknet.layers.heads.anchored import CLASSES, OBJECTNESS, Anchored, W
from numba_darknet.layers.heads.detection import Detection
from numba_darknet.layers.heads.gaussian_yolo import GaussianYolo
from numba_darknet.layers.heads.region import Region
from numba_darknet.layers.heads.softmax import Softmax
from numba_darknet.layers.heads.yolo import Yolo

HEAD_KEYS = "classes num anchors max jitter resize random small_object map"
MASKED_KEYS = """mask scale_x_y nms_kind beta_nms ignore_thresh truth_thresh iou_thresh iou_loss
    iou_thresh_kind iou_normalizer obj_normalizer cls_normalizer delta_normalizer max_delta
    counters_per_class label_smooth_eps objectness_smooth"""


def _softmax_of_siblings(op: Builder, x: str, axis: int, tree: Tree) -> str:
    runs = op.cut(x, axis, *(first + count for first, count in tree.groups))
    return op("Concat", *(op("Softmax", run, axis=axis) for run in runs), axis=axis)


@rule(Softmax, "groups temperature noloss spatial tree")
def _softmax(op: Builder, layer: Softmax, site: Site) -> str:
    shape = site.node.shape
    if tree := layer.hierarchy(shape.size):
        x = op.affine(op("Flatten", site.inputs[0]), 1 / layer.temperature)
        return op("Reshape", _softmax_of_siblings(op, x, 1, tree), [BATCH, *shape])
    if layer.spatial:
        return op("Reshape", op("Softmax", site.inputs[0], axis=1), [BATCH, *shape])
    runs = op("Reshape", site.inputs[0], [BATCH, layer.groups, shape.size // layer.groups])
    shares = op("Softmax", op.affine(runs, 1 / layer.temperature), axis=2)
    return op("Reshape", shares, [BATCH, *shape])


def _entries(op: Builder, layer: Anchored, site: Site, *cuts: int) -> list[str]:
    """A head's input as (N, anchors, entries, cells), cut along the entries."""
    c, h, w = site.node.shape
    x = op("Reshape", site.inputs[0], [BATCH, c // layer.entries, layer.entries, h * w])
    return op.cut(x, 2, *cuts, layer.entries)


def _rejoined(op: Builder, site: Site, *entries: str) -> str:
    return op("Reshape", op("Concat", *entries, axis=2), [BATCH, *site.node.shape])


@rule(Yolo, HEAD_KEYS, MASKED_KEYS, "new_coords focal_loss show_details")
def _yolo(op: Builder, layer: Yolo, site: Site) -> str:
    centre, size, scores = _entries(op, layer, site, W, OBJECTNESS)
    if not layer.new_coords:
        centre, scores = op("Sigmoid", centre), op("Sigmoid", scores)
    centre = op.affine(centre, layer.scale_x_y, (1 - layer.scale_x_y) / 2)
    return _rejoined(op, site, centre, size, scores)


@rule(GaussianYolo, HEAD_KEYS, MASKED_KEYS, "uc_normalizer")
def _gaussian_yolo(op: Builder, layer: GaussianYolo, site: Site) -> str:
    x, ux, y, uy, w, uw, h, rest = _entries(op, layer, site, *range(1, 8))
    x, ux, y, uy, uw, rest = (op("Sigmoid", entry) for entry in (x, ux, y, uy, uw, rest))
    x, y = (op.affine(entry, layer.scale_x_y, (1 - layer.scale_x_y) / 2) for entry in (x, y))
    return _rejoined(op, site, x, ux, y, uy, w, uw, h, rest)


@rule(
    Detection,
    HEAD_KEYS,
    "coords side softmax sqrt rescore forced object_scale noobject_scale class_scale coord_scale",
)
def _detection(op: Builder, layer: Detection, site: Site) -> str:
    x, shape, cells = op("Flatten", site.inputs[0]), site.node.shape, layer.side**2
    if layer.softmax:
        end = cells * layer.classes
        classes = op("Reshape", op.slice(x, 1, 0, end), [BATCH, cells, layer.classes])
        shares = op("Flatten", op("Softmax", classes, axis=2))
        x = op("Concat", shares, op.slice(x, 1, end, shape.size), axis=1)
    return op("Reshape", x, [BATCH, *shape])


@rule(
    Region,
    HEAD_KEYS,
    "softmax tree focal_loss bias_match rescore classfix thresh",
    "object_scale noobject_scale class_scale coord_scale",
)
def _region(op: Builder, layer: Region, site: Site) -> str:
    box, objectness, classes = _entries(op, layer, site, OBJECTNESS, CLASSES)
    if layer.tree:
        classes = _softmax_of_siblings(op, classes, 2, layer.hierarchy)
    elif layer.softmax:
        classes = op("Softmax", classes, axis=2)
    return _rejoined(op, site, box, op("Sigmoid", objectness), classes)
