"""The last layers of classifiers and detectors."""

from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.registry import Site, rule
from numba_darknet.layers.parts.anchored import CLASSES, OBJECTNESS, W
from numba_darknet.layers.region import Region
from numba_darknet.layers.softmax import Softmax
from numba_darknet.layers.yolo import Yolo

HEAD_KEYS = "classes num anchors max jitter resize random small_object focal_loss"


@rule(Softmax, "groups temperature noloss")
def _softmax(op: Builder, layer: Softmax, site: Site) -> str:
    shape = site.node.shape
    runs = op("Reshape", site.inputs[0], [BATCH, layer.groups, shape.size // layer.groups])
    shares = op("Softmax", op.affine(runs, 1 / layer.temperature), axis=2)
    return op("Reshape", shares, [BATCH, *shape])


def _entries(op: Builder, layer: Yolo | Region, site: Site, *cuts: int) -> list[str]:
    """A head's input as (N, anchors, entries, cells), cut along the entries."""
    c, h, w = site.node.shape
    x = op("Reshape", site.inputs[0], [BATCH, c // layer.entries, layer.entries, h * w])
    runs = zip((0, *cuts), (*cuts, layer.entries), strict=True)
    return [op.slice(x, 2, start, end) for start, end in runs]


def _rejoined(op: Builder, site: Site, *entries: str) -> str:
    return op("Reshape", op("Concat", *entries, axis=2), [BATCH, *site.node.shape])


@rule(
    Yolo,
    HEAD_KEYS,
    "mask scale_x_y new_coords nms_kind beta_nms ignore_thresh truth_thresh iou_thresh iou_loss",
    "iou_thresh_kind iou_normalizer obj_normalizer cls_normalizer delta_normalizer max_delta",
    "counters_per_class label_smooth_eps objectness_smooth show_details",
)
def _yolo(op: Builder, layer: Yolo, site: Site) -> str:
    centre, size, scores = _entries(op, layer, site, W, OBJECTNESS)
    if not layer.new_coords:
        centre, scores = op("Sigmoid", centre), op("Sigmoid", scores)
    centre = op.affine(centre, layer.scale_x_y, (1 - layer.scale_x_y) / 2)
    return _rejoined(op, site, centre, size, scores)


@rule(
    Region,
    HEAD_KEYS,
    "softmax bias_match rescore classfix thresh",
    "object_scale noobject_scale class_scale coord_scale",
)
def _region(op: Builder, layer: Region, site: Site) -> str:
    box, objectness, classes = _entries(op, layer, site, OBJECTNESS, CLASSES)
    if layer.softmax:
        classes = op("Softmax", classes, axis=2)
    return _rejoined(op, site, box, op("Sigmoid", objectness), classes)
