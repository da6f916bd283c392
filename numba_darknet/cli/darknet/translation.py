"""Turning Darknet's one-dash flags, wherever they stand, into ours."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from numba_darknet.cli.darknet import Line
from numba_darknet.cli.darknet.flags import (
    EVERYWHERE,
    KNOWN,
    RULES,
    WITH_VALUE,
    Refused,
    Rule,
    Rules,
    Skipped,
)
from numba_darknet.errors import DarknetError, Place, collecting, raise_all
from numba_darknet.formats.addresses import without_secrets

GROUPS = ("detector", "classifier")
_SWITCHES = ("--cpu", "--gpu", "--overwrite")
_NEUTRAL_FLAGS = (
    *_SWITCHES,
    "--device",
    "--threads",
    "--precision",
    "--calibration",
    "--workspace-mb",
)
_DARKNETS_CLUSTERS = 5


def translate(arguments: Sequence[str]) -> Line:
    words, flags = _split(arguments)
    depth = 2 if words[:1] and words[0] in (*GROUPS, "rnn") else 1
    head, rest = words[:depth], words[depth:]
    command = " ".join(head)
    if not head or (depth == 2 and command not in RULES):
        return Line(words)  # Typer says what is wrong
    if command == "detect" and _is_darknets_detect(rest, flags):
        head = ["detector", "detect"]
    is_darknets = head[0] in GROUPS or (head[0] in ("rnn", "partial") and bool(flags))
    if "-gpus" in flags or "-nogpu" in flags:
        flags.pop("-i", None)

    ours: list[str] = []
    rules = EVERYWHERE | RULES.get(command, {})
    faults: list[DarknetError] = []
    for flag, value in flags.items():
        with collecting(faults):
            if flag in rules:
                ours += _apply(rules[flag], flag, value)
            elif flag in KNOWN and is_darknets:
                Place(flag).warn(f"as in Darknet, it has no effect on {command}.")
            else:
                raise _unknown(flag, command, rules)
    raise_all(faults)
    if command in ("detector calc_anchors", "anchors"):
        ours += _anchor_size(flags)
    if command == "detector calc_anchors":
        ours.insert(0, f"--count={_DARKNETS_CLUSTERS}")
    return Line([*head, *ours, *rest], is_darknets, flags)


def _split(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The one-dash flags with their values, apart from all else."""
    words: list[str] = []
    flags: dict[str, str] = {}
    remaining = iter(arguments)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if flag.startswith("--") and "_" in flag and flag[1:] in KNOWN:
            flag = flag[1:]  # --dont_show is a common slip
        if word == "--":
            words += [word, *remaining]
        elif word == "-h" or not (flag[:1] == "-" and flag[1:2].isalpha()):
            words.append(word)
        elif flag in WITH_VALUE and not equals:
            following = next(remaining, None)
            if following is None or (following in KNOWN and flag != "-seed"):
                raise Place(flag).error("its value is missing.", f"Write it after {flag}.")
            flags[flag] = following
        elif equals and flag in KNOWN - WITH_VALUE:
            raise Place(word).error("this flag takes no value.", f"Write {flag}, or leave it out.")
        else:
            flags[flag] = value
    return words, flags


def _apply(rule: Rule, flag: str, value: str) -> list[str]:
    if flag == "-i" and isinstance(rule, str):
        return ["--cpu" if value == "-1" else f"{rule}=cuda:{value}"]
    if isinstance(rule, str):
        return [f"{rule}={value}" if flag in WITH_VALUE else rule]
    if isinstance(rule, Skipped):
        Place(flag).warn(f"it is skipped: {rule.reason}.")
    if isinstance(rule, Refused):
        with suppress(ValueError):
            if float(value) == rule.but:
                return []
        raise Place(f"{flag} {without_secrets(value)}".strip()).error(
            "this is not supported.", rule.fix
        )
    return []


def _unknown(flag: str, command: str, rules: Rules) -> DarknetError:
    spellings = {known.lower(): known for known in rules}
    close = difflib.get_close_matches(flag.lower(), spellings, n=1, cutoff=0.7)
    if close and flag not in KNOWN:
        fix = f"Did you mean {spellings[close[0]]}?"
    else:
        fix = f"See nd {command} --help; our own flags have two dashes"
        fix += "." if flag in KNOWN else f", like -{flag.replace('_', '-')}."
    return Place(flag).error(f"nd {command} has no such flag.", fix)


def _anchor_size(flags: dict[str, str]) -> list[str]:
    sides = [flags[flag] for flag in ("-width", "-height") if flag in flags]
    if len(sides) == 1:
        raise Place("-width and -height").error(
            "only one of them is given.", "Give both, like -width 416 -height 416."
        )
    return [f"--size={'x'.join(sides)}"] if sides else []


def _is_darknets_detect(rest: Sequence[str], flags: dict[str, str]) -> bool:
    """Both have a `detect`. A line is Darknet's if Darknet could run it, and we could not."""
    from numba_darknet.formats.sources import PICTURE_SUFFIX

    given, words = [], iter(rest)
    for word in words:
        if not word.startswith("-"):
            given.append(word)
        elif word.partition("=")[0] not in _NEUTRAL_FLAGS:
            return False
        elif word not in _SWITCHES and "=" not in word:
            next(words, None)
    if not given or not given[0].lower().endswith(".cfg") or "-time_limit_sec" in flags:
        return False
    if len(given) == 2:
        return not PICTURE_SUFFIX.fullmatch(Path(given[1]).suffix)
    is_one_picture = len(given) == 3 and not set(given[2]) & set("*?")
    return bool(flags and is_one_picture and PICTURE_SUFFIX.fullmatch(Path(given[2]).suffix))
