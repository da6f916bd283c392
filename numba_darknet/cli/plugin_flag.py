"""`--plugin FILE`, which every command takes at any place in its line, as often as needed."""

from collections.abc import Sequence

from numba_darknet.errors import Place

FLAG = "--plugin"


def load_flagged_plugins(arguments: Sequence[str]) -> list[str]:
    """Returns the other arguments."""
    others, words = [], iter(arguments)
    for word in words:
        flag, equals, file = word.partition("=")
        if flag != FLAG:
            others += [word, *words] if word == "--" else [word]
        elif file := file if equals else next(words, ""):
            from numba_darknet.layers.plugins import load_plugin

            load_plugin(file)
        else:
            raise Place(flag).error("its file is missing.", f"Write it like {flag} my_layer.py.")
    return others
