"""Tiny networks with lively random weights, for the stand-ins of cv2.dnn and darknet.py."""

import numpy as np

from numba_darknet.errors import without_warnings
from numba_darknet.model.model import Model, read_graph


def conv(filters, activation="leaky", size=1, stride=1, norm=1):
    return (
        f"[convolutional] filters={filters} size={size} stride={stride} pad=1 "
        f"activation={activation} batch_normalize={norm} "
    )


def two_heads(keys="", activation="linear"):
    """A small YOLOv3 of three classes, with `keys` in both heads."""
    head = conv(16, activation, norm=0) + "[yolo] classes=3 num=4 anchors=3,4,6,5,9,12,16,14 "
    return (
        f"{conv(8, size=3, stride=2)}{conv(8)}[shortcut] from=-2 activation=linear "
        f"[maxpool] size=2 stride=2 {conv(8)}{head}mask=2,3 {keys} "
        f"[route] layers=-3 [upsample] stride=2 [route] layers=-1,2 {head}mask=0,1 {keys} "
    )


def region(keys=""):
    return (
        f"{conv(8, size=3, stride=2)}[reorg] stride=2 {conv(16, 'linear', norm=0)}"
        f"[region] classes=3 num=2 anchors=1,2,3,2.5 {keys} "
    )


CLASSIFIER = f"{conv(8, size=3, stride=2)}{conv(5, 'linear', norm=0)}[avgpool] [softmax] [cost] "
CONNECTED = (
    f"{conv(8, size=3, stride=2)}[connected] output=8 activation=leaky "
    "[dropout] [connected] output=5 activation=linear [softmax] "
)


def write_net(folder, words, width=32, height=24):
    """The paths of a cfg and its weights. Each of the `words` is a line of the cfg."""
    cfg, weights = folder / "net.cfg", folder / "net.weights"
    cfg.write_text("\n".join(f"[net] width={width} height={height} channels=3 {words}".split()))
    with without_warnings():
        model = Model(read_graph(cfg), None, training=False)
    rng = np.random.default_rng(1)
    for (_, name), array in model.arrays.items():
        if name in ("scales", "rolling_variance"):
            array[...] = rng.uniform(0.5, 1.5, array.shape)
        elif name == "weights":
            array *= 2
        else:
            array[...] = rng.normal(0, 0.3, array.shape)
    model.save(weights)
    return str(cfg), str(weights)


def noise(rng, height=45, width=70, channels=3):
    return rng.integers(0, 256, (height, width, channels), np.uint8)


def model_files(shared, name):
    return [str(shared / "models" / name / f"{name}.{end}") for end in ("cfg", "weights", "names")]


SHARED_MODELS = (
    "yolo-fastest-1.1",
    "yolo-fastest-1.1-xl",
    "mobilenetv2-yolov3-nano-coco",
    "yoloface-500k-v2",
)
