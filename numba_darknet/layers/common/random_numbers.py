"""Random numbers in kernels are a hash of the mini-batch's seed, the layer and a position."""


def salt(layer: int) -> int:
    """To be added to the seed."""
    return layer * 0x9E3779B9
