"""Telling people who type Darknet's commands and flags what they are called here."""

from collections.abc import Sequence

from numba_darknet.errors import Place

_COMMANDS = {
    "detector": {
        "train": "nd train DATA CFG [WEIGHTS]",
        "test": "nd detect CFG WEIGHTS PICTURE... --names FILE",
        "map": "nd map DATA CFG WEIGHTS",
    },
    "classifier": {
        "train": "nd train DATA CFG [WEIGHTS]",
        "predict": "nd classify CFG WEIGHTS PICTURE... --names FILE",
        "valid": "nd map DATA CFG WEIGHTS",
    },
}
_RENAMED = {
    "-thresh": "--thresh",
    "-iou_thresh": "--iou",
    "-points": "--points",
    "-letter_box": "--letterbox",
    "-save_labels": "--save-labels",
    "-out": "--json FILE (the results) or --out FOLDER (the pictures)",
    "-map": "--map",
    "-clear": "--clear",
    "-gpus": "--gpus",
    "-i": "--device cuda:N",
    "-nogpu": "--cpu",
    "-topk": "--map",
    "-file": "--file",
    "-len": "--length",
    "-temp": "--temperature",
    "-seed": "--prompt TEXT",
    "-srand": "--seed",
}
_NEEDLESS = {
    "-dont_show": "no window is ever opened",
    "-ext_output": "boxes are always printed, and --json FILE saves them",
}


def refuse_darknet_spelling(arguments: Sequence[str]) -> None:
    if arguments and (commands := _COMMANDS.get(arguments[0])):
        known = commands.get(arguments[1]) if len(arguments) > 1 else None
        raise Place(arguments[0]).error(
            "this is Darknet's spelling.", f"Write: {known or ', or '.join(commands.values())}"
        )
    fixes = {}
    for argument in arguments:
        if argument == "--":
            break
        flag = argument.partition("=")[0]
        single = flag[1:] if flag.startswith("--") and "_" in flag else flag
        if single in _NEEDLESS:
            fixes[flag] = f"Leave out {flag}: {_NEEDLESS[single]}."
        elif single in _RENAMED:
            fixes[flag] = f"Write {_RENAMED[single]} instead of {flag}."
        elif len(flag) > 2 and flag[0] == "-" and flag[1].isalpha():
            fixes[flag] = f"Flags have two dashes, like -{flag.replace('_', '-')}; see --help."
    if fixes:
        raise Place(" ".join(fixes)).error("not how nd spells flags.", "\n".join(fixes.values()))
