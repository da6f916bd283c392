"""What a classifier's cfg asks of a run: its augmentation and its targets."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data.class_augment import Blend, ClassAugmentation, Truth
from numba_darknet.errors import DarknetError
from numba_darknet.graph.graph import Graph
from numba_darknet.graph.net import NetOptions
from numba_darknet.layers.heads.elementwise_losses import IGNORED
from numba_darknet.model.classifier import label_count, label_tree

# Darknet keeps all three keys in `mixup`, and some cfg files set that number directly.
_BLENDS: list[tuple[Blend, ...]] = [(), ("mixup",), ("cutmix",), ("mosaic",), ("cutmix", "mosaic")]


def class_augmentation_of(net: NetOptions) -> ClassAugmentation:
    named: tuple[Blend, ...] = (*_BLENDS[2] * net.cutmix, *_BLENDS[3] * net.mosaic)
    crops = net.min_crop or net.width, net.max_crop or 2 * net.width
    return ClassAugmentation(
        min_crop=min(crops),  # Darknet too swaps bounds that are the wrong way round
        max_crop=max(crops),
        aspect=net.aspect,
        angle=net.angle,
        flip=net.flip,
        hue=net.hue,
        saturation=net.saturation,
        exposure=net.exposure,
        blur=net.blur,
        blends=named or _BLENDS[net.mixup],
    )


def classifier_faults(graph: Graph) -> list[DarknetError]:
    net, faults = graph.net, []

    def refuse(keys: list[str], reason: str) -> None:
        for key in keys:
            if getattr(net, key):
                faults.append(net.error(key, f"{key} {reason}.", f"Turn it off: --set {key}=0"))

    refuse(["gaussian_noise", "letter_box"], "is not supported for classifiers")
    if label_tree(graph):
        refuse(["label_smooth_eps", "mixup", "cutmix", "mosaic"], "cannot be combined with a tree")
    if net.mixup >= len(_BLENDS):
        fix = "Use mixup=1, cutmix=1 or mosaic=1."
        faults.append(net.error("mixup", f"mixup={net.mixup} has no meaning.", fix))
    if net.time_steps > 1 or graph.recurrent:
        cause = "time_steps and recurrent layers are not supported for classifiers."
        faults.append(net.error("time_steps", cause, "Train from Python, with Trainer.step()."))
    return faults


def truth_maker(graph: Graph) -> Callable[[int], Truth]:
    """From a class to the outputs that a picture of it should give."""
    if tree := label_tree(graph):
        return partial(_tree_truth, np.array(tree.parents))
    return partial(_smoothed_truth, label_count(graph), graph.net.label_smooth_eps)


def _smoothed_truth(classes: int, smoothing: float, class_id: int) -> Truth:
    truth = np.full(classes, smoothing / max(classes - 1, 1), np.float32)
    truth[class_id] = 1 - smoothing
    return truth


def _tree_truth(parents: NDArray[np.int64], class_id: int) -> Truth:
    """1 for the class and its ancestors, 0 for their siblings; nothing is known of the rest."""
    truth = np.full(len(parents), IGNORED, np.float32)
    while class_id >= 0:
        # Siblings compete only within one run of consecutive lines.
        strangers = np.flatnonzero(parents != parents[class_id])
        first = strangers[strangers < class_id].max(initial=-1) + 1
        truth[first : strangers[strangers > class_id].min(initial=len(parents))] = 0
        truth[class_id] = 1
        class_id = int(parents[class_id])
    return truth
