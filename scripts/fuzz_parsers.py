"""Coverage-guided fuzzing of one parser. It needs `pip install atheris`.

Usage: python scripts/fuzz_parsers.py PARSER FOLDER [--seconds N]

FOLDER keeps the corpus for the next run, and any input that crashes, hangs or fills the memory.
"""

import argparse
import os
import random
import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

_HANG_SECONDS = 20
_MOST_MB = 2048
_LIBRARIES = {"picture": "PIL", "yaml": "yaml"}  # whose branches guide the search too
# What a mutation of single bytes would take long to spell.
_WORDS = (
    "nan inf NaN 1e999 1e-320 -1 2147483647 32768 null true [] {} .. ~ \\ \r \0 \x1a "
    "\ufeff \u2028 \u2212 \u201c \u0663 \u00b2 \\u0000 \\ud800 &#0; *a " + "9" * 400
)
_TOKEN = re.compile(rb'"[^"]*"|[-+.\w]+')


def mutate(content: bytes, longest: int, seed: int) -> bytes:
    """Half of the time a whole value is replaced, which leaves JSON, XML and the like valid."""
    rng, tokens = random.Random(seed), list(_TOKEN.finditer(content))
    if not tokens or rng.random() < 0.5:
        return bytes(atheris.Mutate(content, longest))
    word = rng.choice([*_WORDS.split(" "), *map(str, range(10))]).encode()
    old, new = rng.choice(tokens), rng.choice([word, b'"%s"' % word, rng.choice(tokens)[0]])
    return (content[: old.start()] + new + content[old.end() :])[:longest]


def main() -> None:
    libraries = [name for parser, name in _LIBRARIES.items() if parser in sys.argv[1:2]]
    with atheris.instrument_imports(include=["numba_darknet", *libraries]):
        from fuzzing.parsers import PARSERS, prepare
        from PIL import Image

        from numba_darknet import DarknetError
        from numba_darknet.graph.net import NetOptions
        from numba_darknet.graph.options import Options
        from numba_darknet.layers import REGISTRY

        Image.init()
        sections: dict[str, type[Options]] = {"net": NetOptions, **REGISTRY}

    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parser", choices=PARSERS)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--seconds", type=int, default=180)
    asked = arguments.parse_args()
    parser, words = PARSERS[asked.parser], _WORDS.split(" ")
    if asked.parser == "cfg":
        words += [f"\n[{kind}]\n" for kind in sections]
        words += {f"\n{k.rstrip('_')}=" for s in sections.values() for k in s.__dataclass_fields__}

    (asked.folder / "corpus").mkdir(parents=True, exist_ok=True)
    os.chdir(asked.folder)
    warnings.simplefilter("ignore")
    prepare()
    for number, seed in enumerate(parser.seeds()):
        Path(f"corpus/seed-{number}").write_bytes(seed)
    words = [word for word in words if len(word) < 64]  # libFuzzer's bound
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    Path("words").write_text("".join(f'"{word}"\n' for word in escaped))

    def feed(content: bytes) -> None:
        with suppress(DarknetError):
            parser.feed(content)

    bounds = {"max_total_time": asked.seconds, "timeout": _HANG_SECONDS, "rss_limit_mb": _MOST_MB}
    flags = [f"-{name}={value}" for name, value in bounds.items()]
    atheris.Setup([sys.argv[0], "corpus", "-dict=words", *flags], feed, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
