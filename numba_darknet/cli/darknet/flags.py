"""What each of Darknet's flags becomes, for each command."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Accepted:
    """It has no flag of ours: it asks for what happens anyway, or the command looks it up."""


@dataclass(frozen=True)
class Skipped:
    """It changes no result, so a warning will do."""

    reason: str


@dataclass(frozen=True)
class Refused:
    fix: str
    but: float | None = None  # the value that asks for what we do


Rule = str | Accepted | Skipped | Refused  # a text is our flag
Rules = dict[str, Rule]

WITH_VALUE = {
    *("-avgframes", "-c", "-chart", "-file", "-gpus", "-height", "-hier", "-http_post_host", "-i"),
    *("-iou_thresh", "-json_file_output", "-json_port", "-len", "-mAP_epochs", "-mjpeg_port"),
    *("-num_of_clusters", "-out", "-out_filename", "-points", "-prefix", "-s", "-seed", "-srand"),
    *("-t", "-temp", "-thresh", "-time_limit_sec", "-tokens", "-width"),
}

EVERYWHERE: Rules = {
    "-dont_show": Accepted(),
    "-dontuse_opencv": Accepted(),
    "-i": "--device",
    "-nogpu": "--cpu",
    "-benchmark_layers": Skipped("nd profile times the layers"),
    "-cuda_debug_sync": Skipped("there is no such mode"),
    "-mjpeg_port": Skipped("no server is started"),
}

_NO_WINDOW = Skipped("no window is opened")
_NO_DEVICE: Rules = {"-i": Accepted(), "-nogpu": Accepted()}
_NO_SERVER = Refused("Read the results as they come from -json_file_output -")
_NO_TOKENS = Refused("Leave it out: texts are learnt byte by byte.")

_DETECTING: Rules = {
    "-thresh": "--thresh",
    "-letter_box": "--letterbox",
    "-ext_output": Accepted(),
    "-hier": Refused("Leave it out: a tree is followed down while above 0.5.", but=0.5),
}
_TEST: Rules = _DETECTING | {"-out": "--json", "-save_labels": "--save-labels"}
_DEMO: Rules = _DETECTING | {
    "-c": "--camera",
    "-out_filename": "--out-video",
    "-json_file_output": "--json",
    "-prefix": "--stills",
    "-time_limit_sec": "--time-limit",
    "-dontdraw_bbox": "--no-boxes",
    "-benchmark": "--no-boxes",
    "-avgframes": Refused("Leave it out: each frame is detected on its own.", but=1),
    "-s": Refused("Leave it out: a file's frames are all read, and a camera's newest.", but=0),
    "-json_port": _NO_SERVER,
    "-http_post_host": _NO_SERVER,
}
_TRAINING: Rules = {
    "-clear": "--clear",
    "-gpus": "--gpus",
    "-show_imgs": Skipped("nd check --sheet FILE draws the training pictures"),
    "-chart": Skipped("the chart is drawn from metrics.csv, which a run continues"),
}
_DETECTOR_TRAIN: Rules = _TRAINING | {
    "-map": "--map",
    "-mAP_epochs": Accepted(),
    "-thresh": Skipped("a training shows only the mAP, which does not depend on it"),
    "-iou_thresh": Refused("Leave it out: a training validates at 0.5.", but=0.5),
}
_CLASSIFIER_TRAIN: Rules = _TRAINING | {"-topk": "--map"}
_MAP: Rules = {
    "-thresh": "--thresh",
    "-iou_thresh": "--iou",
    "-points": "--points",
    "-letter_box": "--letterbox",
}
_ANCHORS: Rules = _NO_DEVICE | {
    "-num_of_clusters": "--count",
    "-width": Accepted(),
    "-height": Accepted(),
    "-show": _NO_WINDOW,
}

RULES: dict[str, Rules] = {
    "detector test": _TEST,
    "detector demo": _DEMO,
    "detector train": _DETECTOR_TRAIN,
    "detector map": _MAP,
    "detector valid": {"-out": "--name", "-letter_box": "--letterbox"},
    "detector calc_anchors": _ANCHORS,
    "classifier train": _CLASSIFIER_TRAIN,
    "classifier valid": {},
    "classifier predict": {"-t": "--top"},
    "rnn train": {"-file": "--file", "-clear": "--clear", "-tokenized": _NO_TOKENS},
    "rnn generate": {
        "-len": "--length",
        "-seed": "--prompt",
        "-temp": "--temperature",
        "-srand": "--seed",
        "-tokens": _NO_TOKENS,
    },
    "partial": _NO_DEVICE,
    "detect": _TEST | {"-time_limit_sec": "--time-limit"},
    "classify": {"-t": "--top"},
    "train": _DETECTOR_TRAIN | _CLASSIFIER_TRAIN,
    "map": _MAP,
    "anchors": _ANCHORS,
}

KNOWN = {*EVERYWHERE, *(flag for rules in RULES.values() for flag in rules)}


def help_on(command: str) -> str | None:
    """The flags that do something, for the foot of a command's help."""
    rules = RULES.get(command, {})
    flags = [flag for flag, rule in rules.items() if isinstance(rule, str | Accepted)]
    return f"Darknet's flags work too: {', '.join(flags)}." if flags else None
