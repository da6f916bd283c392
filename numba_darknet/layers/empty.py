"""[empty]: passes its input on."""

from numba_darknet.layers.common.joining import Joining
from numba_darknet.layers.registry import register_layer


@register_layer("empty")
class Empty(Joining):
    pass
