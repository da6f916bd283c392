"""`nd rnn`: networks that learn a text byte by byte, and write more of it."""

import codecs
import math
import os
import sys
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.output import printable
from numba_darknet.cli.terminal import output_is_lost
from numba_darknet.cli.train import display_for, one_voice, show_result, training_flags
from numba_darknet.errors import Place
from numba_darknet.training.options import TrainingOptions

rnn = typer.Typer(no_args_is_help=True, help="Train a character RNN, and generate text with it.")


@rnn.command("train")
@options.computes
@training_flags(pictures=False)
def train(
    context: typer.Context,
    cfg: options.CfgArgument,
    file: Annotated[Path, typer.Option("--file", metavar="TEXT", help="The text to learn.")],
    weights: Annotated[
        Path | None,
        typer.Argument(metavar="[WEIGHTS]", help="A checkpoint. Default: random weights."),
    ] = None,
    valid: Annotated[
        Path | None,
        typer.Option("--valid", metavar="TEXT", help="Score this text, and keep the best weights."),
    ] = None,
    *,
    flags: TrainingOptions,
    computing: options.DeviceOptions,
) -> None:
    """Learn to predict the next byte of a text file."""
    from numba_darknet.training import run
    from numba_darknet.training.tasks.char_rnn import CharTask

    flags["map"], flags["out"] = valid is not None, flags["out"] or "backup"
    with one_voice(), display_for(context, cfg, "bytes", flags) as display:
        task = partial(CharTask, valid=valid)
        result = run.train(
            file, cfg, weights, _observer=display, _make_task=task, **computing, **flags
        )
    show_result(result.iterations, result.weights)


def _parse_seed(text: str) -> int:
    if not text.isdecimal():  # Darknet's -seed is the text to start from
        raise Place("--seed").error(
            f"{text!r} is not a whole number.", "For a text to start from, use --prompt."
        )
    return int(text)


@rnn.command("generate")
@options.infers
def generate(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    prompt: Annotated[
        str, typer.Option("--prompt", metavar="TEXT", help="What to go on from; it is echoed.")
    ] = "",
    length: Annotated[
        int, typer.Option("--length", min=0, max=2**31, metavar="N", help="The bytes to write.")
    ] = 1000,
    temperature: Annotated[
        float,
        typer.Option("--temperature", metavar="T", help="Higher is bolder; 0 takes the likeliest."),
    ] = 0.7,
    seed: Annotated[
        int | None,
        typer.Option(
            "--seed", parser=_parse_seed, metavar="N", help="Repeats a text. Default: a new one."
        ),
    ] = None,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Write text to standard output, one sampled byte at a time."""
    from numba_darknet.inference import char_rnn
    from numba_darknet.inference.network import load
    from numba_darknet.model.model import read_graph

    if not 0 <= temperature < math.inf:
        raise Place(f"--temperature {temperature}").error(
            "this is not a number from 0 up.", "Write it like 0.7."
        )
    graph = read_graph(cfg)
    start = os.fsencode(prompt)
    char_rnn.check_prompt(start or b"\n", char_rnn.symbol_count(graph))
    overrides = {"time_steps": 1, f"{graph.last_output}.temperature": temperature or 1}
    net = load(cfg, weights, _overrides=overrides, **computing)
    sampled = char_rnn.generate(net, start or b"\n", seed, greedy=not temperature)
    _write(chain(start, islice(sampled, length)))


def _write(codes: Iterable[int]) -> None:
    """A file gets the very bytes. A terminal gets text that cannot steer it."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    on_terminal = sys.stdout.isatty()
    for code in chain(codes, b"\n"):
        if on_terminal:
            print(printable(decoder.decode(bytes([code]))), end="", flush=True)
        else:
            sys.stdout.buffer.write(bytes([code]))
        if output_is_lost():
            break
    sys.stdout.flush()
