"""One file for each kind of section, with its keys, its shape rule and its passes."""

from numba_darknet.graph.layer import Layer
from numba_darknet.layers.activation import ActivationLayer
from numba_darknet.layers.avgpool import Avgpool
from numba_darknet.layers.batchnorm import Batchnorm
from numba_darknet.layers.connected import Connected
from numba_darknet.layers.contrastive import Contrastive
from numba_darknet.layers.convolutional import Convolutional
from numba_darknet.layers.cost import CostLayer
from numba_darknet.layers.crop import Crop
from numba_darknet.layers.deconvolutional import Deconvolutional
from numba_darknet.layers.detection import Detection
from numba_darknet.layers.dropout import Dropout
from numba_darknet.layers.empty import Empty
from numba_darknet.layers.gaussian_yolo import GaussianYolo
from numba_darknet.layers.gru import Gru
from numba_darknet.layers.local import Local
from numba_darknet.layers.local_avgpool import LocalAvgpool
from numba_darknet.layers.lstm import Lstm
from numba_darknet.layers.maxpool import Maxpool
from numba_darknet.layers.normalization import Normalization
from numba_darknet.layers.region import Region
from numba_darknet.layers.reorg import Reorg, Reorg3d
from numba_darknet.layers.rnn import Crnn, Rnn
from numba_darknet.layers.route import Route
from numba_darknet.layers.sam import Sam
from numba_darknet.layers.scale_channels import ScaleChannels
from numba_darknet.layers.shortcut import Shortcut
from numba_darknet.layers.softmax import Softmax
from numba_darknet.layers.upsample import Upsample
from numba_darknet.layers.yolo import Yolo

REGISTRY: dict[str, type[Layer]] = {
    "activation": ActivationLayer,
    "avgpool": Avgpool,
    "batchnorm": Batchnorm,
    "connected": Connected,
    "contrastive": Contrastive,
    "convolutional": Convolutional,
    "cost": CostLayer,
    "crnn": Crnn,
    "crop": Crop,
    "deconvolutional": Deconvolutional,
    "detection": Detection,
    "dropout": Dropout,
    "empty": Empty,
    "Gaussian_yolo": GaussianYolo,
    "gru": Gru,
    "local": Local,
    "local_avgpool": LocalAvgpool,
    "lstm": Lstm,
    "maxpool": Maxpool,
    "normalization": Normalization,
    "region": Region,
    "reorg": Reorg,
    "reorg3d": Reorg3d,
    "rnn": Rnn,
    "route": Route,
    "sam": Sam,
    "scale_channels": ScaleChannels,
    "shortcut": Shortcut,
    "softmax": Softmax,
    "upsample": Upsample,
    "yolo": Yolo,
}
