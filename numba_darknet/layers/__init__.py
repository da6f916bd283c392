"""A file for each kind of section. A family of layers shares a folder with its kernels."""

from numba_darknet.layers.registry import REGISTRY

__all__ = ["REGISTRY"]
