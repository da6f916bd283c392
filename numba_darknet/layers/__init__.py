"""One file for each kind of section, with its keys, its shape rule and its passes."""

from collections.abc import Iterator, Mapping
from importlib import import_module

from numba_darknet.graph.layer import Layer

# For each kind of section, its module and its class.
_HOMES = {
    "activation": "activation.ActivationLayer",
    "avgpool": "avgpool.Avgpool",
    "batchnorm": "batchnorm.Batchnorm",
    "connected": "connected.Connected",
    "contrastive": "contrastive.Contrastive",
    "convolutional": "convolutional.Convolutional",
    "cost": "cost.CostLayer",
    "crnn": "rnn.Crnn",
    "crop": "crop.Crop",
    "deconvolutional": "deconvolutional.Deconvolutional",
    "detection": "detection.Detection",
    "dropout": "dropout.Dropout",
    "empty": "empty.Empty",
    "Gaussian_yolo": "gaussian_yolo.GaussianYolo",
    "gru": "gru.Gru",
    "local": "local.Local",
    "local_avgpool": "local_avgpool.LocalAvgpool",
    "lstm": "lstm.Lstm",
    "maxpool": "maxpool.Maxpool",
    "normalization": "normalization.Normalization",
    "region": "region.Region",
    "reorg": "reorg.Reorg",
    "reorg3d": "reorg.Reorg3d",
    "rnn": "rnn.Rnn",
    "route": "route.Route",
    "sam": "sam.Sam",
    "scale_channels": "scale_channels.ScaleChannels",
    "shortcut": "shortcut.Shortcut",
    "softmax": "softmax.Softmax",
    "upsample": "upsample.Upsample",
    "yolo": "yolo.Yolo",
}


class _Registry(Mapping[str, type[Layer]]):
    """Imports a layer when a cfg first names it. All of them take longer than loading a network."""

    def __getitem__(self, kind: str) -> type[Layer]:
        module, name = _HOMES[kind].split(".")
        layer: type[Layer] = getattr(import_module(f"{__name__}.{module}"), name)
        return layer

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


REGISTRY = _Registry()
