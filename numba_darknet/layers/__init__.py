"""A file for each kind of section. A family of layers shares a folder with its kernels."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from numba_darknet.graph.layer import Layer

# For each kind of section, its module and its class.
_HOMES = {
    "activation": "activation.ActivationLayer",
    "avgpool": "pooling.avgpool.Avgpool",
    "batchnorm": "batchnorm.Batchnorm",
    "connected": "conv.connected.Connected",
    "contrastive": "heads.contrastive.Contrastive",
    "convolutional": "conv.convolutional.Convolutional",
    "cost": "heads.cost.CostLayer",
    "crnn": "recurrent.rnn.Crnn",
    "crop": "crop.Crop",
    "deconvolutional": "conv.deconvolutional.Deconvolutional",
    "detection": "heads.detection.Detection",
    "dropout": "dropout.dropout.Dropout",
    "empty": "empty.Empty",
    "Gaussian_yolo": "heads.gaussian_yolo.GaussianYolo",
    "gru": "recurrent.gru.Gru",
    "local": "conv.local.Local",
    "local_avgpool": "pooling.local_avgpool.LocalAvgpool",
    "lstm": "recurrent.lstm.Lstm",
    "maxpool": "pooling.maxpool.Maxpool",
    "normalization": "normalization.Normalization",
    "region": "heads.region.Region",
    "reorg": "reorg.Reorg",
    "reorg3d": "reorg.Reorg3d",
    "rnn": "recurrent.rnn.Rnn",
    "route": "route.Route",
    "sam": "sam.Sam",
    "scale_channels": "scale_channels.ScaleChannels",
    "shortcut": "shortcut.shortcut.Shortcut",
    "softmax": "heads.softmax.Softmax",
    "upsample": "upsample.Upsample",
    "yolo": "heads.yolo.Yolo",
}


class _Registry(Mapping[str, type[Layer]]):
    """Imports a layer when a cfg first names it. All of them take longer than loading a network."""

    def __getitem__(self, kind: str) -> type[Layer]:
        module, name = _HOMES[kind].rsplit(".", 1)
        layer: type[Layer] = getattr(import_module(f"{__name__}.{module}"), name)
        return layer

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


REGISTRY = _Registry()
