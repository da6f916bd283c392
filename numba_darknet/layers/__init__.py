"""One file for each kind of section, with its keys, its shape rule and its passes."""

from numba_darknet.graph.layer import Layer
from numba_darknet.layers.avgpool import Avgpool
from numba_darknet.layers.connected import Connected
from numba_darknet.layers.convolutional import Convolutional
from numba_darknet.layers.cost import CostLayer
from numba_darknet.layers.dropout import Dropout
from numba_darknet.layers.maxpool import Maxpool
from numba_darknet.layers.region import Region
from numba_darknet.layers.route import Route
from numba_darknet.layers.scale_channels import ScaleChannels
from numba_darknet.layers.shortcut import Shortcut
from numba_darknet.layers.softmax import Softmax
from numba_darknet.layers.upsample import Upsample
from numba_darknet.layers.yolo import Yolo

REGISTRY: dict[str, type[Layer]] = {
    "avgpool": Avgpool,
    "connected": Connected,
    "convolutional": Convolutional,
    "cost": CostLayer,
    "dropout": Dropout,
    "maxpool": Maxpool,
    "region": Region,
    "route": Route,
    "scale_channels": ScaleChannels,
    "shortcut": Shortcut,
    "softmax": Softmax,
    "upsample": Upsample,
    "yolo": Yolo,
}
