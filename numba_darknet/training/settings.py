"""What a cfg and the flags ask of a run, and what of it cannot be done."""

from collections.abc import Mapping

from numba_darknet.data.augment import Augmentation
from numba_darknet.errors import DarknetError, Place, collecting
from numba_darknet.graph.graph import Graph
from numba_darknet.training.options import Assignments
from numba_darknet.training.scales import Scales


def parse_assignments(assignments: Assignments | None) -> dict[str, object]:
    """Overrides from a mapping, or from texts as `--set` takes them."""
    if isinstance(assignments, Mapping):
        return dict(assignments)
    overrides: dict[str, object] = {}
    for text in [assignments] if isinstance(assignments, str) else assignments or []:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise Place(f"--set {text}").error(
                "this is not KEY=VALUE.", "Write it like momentum=0.95 or yolo.jitter=0.1."
            )
        overrides[key] = value
    return overrides


def augmentation_of(graph: Graph) -> Augmentation:
    net, head = graph.net, graph.heads[-1]  # as in Darknet, the last head's keys count
    return Augmentation(
        jitter=head.jitter,
        resize=head.resize,
        small_object=head.small_object,
        letter_box=net.letter_box,
        flip=net.flip,
        hue=net.hue,
        saturation=net.saturation,
        exposure=net.exposure,
        blur=net.blur,
        gaussian_noise=net.gaussian_noise,
        mixup=bool(net.mixup),
        mosaic=net.mosaic,
        mosaic_bound=net.mosaic_bound,
    )


def run_faults(graph: Graph) -> list[DarknetError]:
    """Those that any kind of network can have."""
    net, faults = graph.net, []
    if not net.max_batches:
        fix = "Set it, or give --max-batches N."
        faults.append(net.error("max_batches", "max_batches is 0 or not set.", fix))
    return faults


def cfg_faults(graph: Graph) -> list[DarknetError]:
    net, faults = graph.net, run_faults(graph)

    def refuse(key: str, cause: str, fix: str) -> None:
        faults.append(net.error(key, cause, fix))

    if net.mixup > 1:
        refuse("mixup", f"mixup={net.mixup} is not 0 or 1.", "For mosaics, set mosaic=1.")
    if net.mosaic and net.letter_box:
        refuse(
            "mosaic",
            "mosaic and letter_box cannot be combined.",
            "Turn one off: --set mosaic=0 or --set letter_box=0",
        )
    if net.time_steps > 1:
        refuse("time_steps", "time_steps is not supported for detectors.", "Remove the line.")
    with collecting(faults):
        Scales(graph).graphs()
    return faults


def warn_of_doubtful_schedule(graph: Graph) -> None:
    net = graph.net
    if net.batch == 1 and not net.flat:
        net.place("batch").warn(
            "batch=1 is a setting for detection; the batch really used is 1 picture, "
            "which trains badly. Try --batch 64 --subdivisions 16."
        )
    end = f"max_batches={net.max_batches}"
    if net.burn_in > net.max_batches > 0:
        net.place("burn_in").warn(
            f"burn_in={net.burn_in} is beyond {end}, so the full learning rate is never reached."
        )
    if net.policy == "steps" and max(net.steps) > net.max_batches > 0:
        late = ",".join(str(step) for step in net.steps if step > net.max_batches)
        net.place("steps").warn(f"steps {late} lie beyond {end}, and are never reached.")


def warn_of_doubtful_keys(graph: Graph) -> None:
    warn_of_doubtful_schedule(graph)
    net = graph.net
    classifiers_only = {
        "angle": net.angle,
        "aspect": net.aspect != 1,
        "cutmix": net.cutmix,
        "label_smooth_eps": net.label_smooth_eps,
    }
    for key, is_set in classifiers_only.items():
        if is_set:
            net.place(key).warn(f"{key} in [net] does nothing for a detector, as in Darknet.")


class BoxLimit:
    """Gives the one warning that pictures have more boxes than a `max` that the user has set."""

    def __init__(self, graph: Graph, most_boxes: int, fullest_picture: str) -> None:
        self._head = min(graph.heads, key=lambda head: head.max)
        self._pictures_per_row = augmentation_of(graph).most_pictures
        self._most_boxes = most_boxes
        self._warned = False
        self.check(most_boxes, fullest_picture)

    def check(self, boxes: int, holder: str = "a combined training picture") -> None:
        if self._warned or boxes <= self._head.max:
            return
        self._warned = True
        needed = self._most_boxes * self._pictures_per_row
        combined = f", enough for {self._pictures_per_row} pictures in one"
        self._head.place("max").warn(
            f"max={self._head.max}, but {holder} has {boxes} boxes; the surplus trains as "
            f"background. Remove max, or set max={needed} (--max-boxes {needed})"
            f"{combined if self._pictures_per_row > 1 else ''}."
        )
