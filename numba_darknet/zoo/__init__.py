"""The official models, by name. Callers who give files import no more than this module."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from numba_darknet.formats.files import StrPath


class Files(NamedTuple):
    cfg: StrPath
    weights: StrPath | None
    names: list[str] | None = None  # the classes, which come with official weights


def is_file(word: StrPath) -> bool:
    """A file wins over a model of the same name. A folder does not."""
    return os.path.exists(word) and not os.path.isdir(word)  # noqa: PTH110, PTH112 (never raise)


def resolve(cfg: StrPath, weights: StrPath | None = None) -> Files:
    """What a trained network is loaded from. A name as `cfg` brings the weights, if none are given.

    Whatever is no model's name comes back as it is. What the cache lacks is fetched.
    """
    if _are_files(cfg, weights):
        return Files(cfg, weights)
    from numba_darknet.zoo import resolving

    return resolving.trained(cfg, weights)


def resolve_paths(cfg: StrPath, weights: StrPath | None = None) -> Files:
    """For work that needs no weights: a name as `cfg` is only the cfg. Backbones are allowed."""
    if _are_files(cfg, weights):
        return Files(cfg, weights)
    from numba_darknet.zoo import resolving

    return resolving.paths(cfg, weights)


def resolve_start(
    cfg: StrPath, weights: StrPath | None, overrides: Mapping[str, object] | None
) -> Files:
    """What a training starts from: of a whole detector for other classes, only the backbone."""
    if _are_files(cfg, weights):
        return Files(cfg, weights)
    from numba_darknet.zoo import resolving

    return resolving.start(cfg, weights, overrides)


def _are_files(cfg: StrPath, weights: StrPath | None) -> bool:
    return is_file(cfg) and (weights is None or is_file(weights))
