"""`nd info`: a network's layers, without compiling or allocating it."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.cli import options
from numba_darknet.cli.output import (
    prepare_json,
    print_columns,
    printable,
    results_console,
    write_json,
)

if TYPE_CHECKING:
    from numba_darknet.graph.graph import Graph, Node
    from numba_darknet.model.summary import Summary

_HEADINGS = "layer", "type", "details", "output", "parameters", "BFLOPs", "MB"


def info(
    cfg: options.CfgArgument,
    weights: Annotated[
        Path | None, typer.Argument(metavar="[WEIGHTS]", help="Also check that these fit the cfg.")
    ] = None,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show a network's layers, with their shapes, parameters, BFLOPs and memory."""
    from numba_darknet.model.model import read_graph
    from numba_darknet.model.summary import summarise

    prepare_json(json, cfg, weights, overwrite=overwrite)
    graph = read_graph(cfg, lenient=True)
    summary = summarise(graph, weights)
    console = results_console(json)
    _show_layers(console, graph, summary)
    _show_totals(console, graph, summary)
    if found := summary.weights:
        whole = found.layers == len(graph.nodes)
        kind = "fits the cfg" if whole else f"is a backbone of layers 0 to {found.layers - 1}"
        progress = f"has seen {found.seen:,} rows (iteration {found.iteration:,})"
        console.print(printable(f"{weights} {kind}, and {progress}."))
    write_json(asdict(summary), json)


def _show_layers(console: Console, graph: "Graph", summary: "Summary") -> None:
    rows = [("", "input", "", str(graph.input), "", "", "")]
    for node, layer in zip(graph.nodes, summary.layers, strict=True):
        parameters = f"{layer.parameters:,}" if layer.parameters else ""
        bflops = f"{layer.bflops:.3f}" if layer.bflops else ""
        shape, memory = str(node.shape), f"{layer.output_bytes / 1e6:.2f}"
        rows.append(
            (
                str(layer.index),
                layer.type,
                printable(_details(node)),
                shape,
                parameters,
                bflops,
                memory,
            )
        )
    print_columns(console, _HEADINGS, rows, left={"type", "details"})


def _details(node: "Node") -> str:
    from numba_darknet.kernels.source import is_ours

    layer, words = node.layer, []
    if node.sources != (node.index - 1,) or layer.section.kind == "route":
        words.append(f"from {','.join(map(str, node.sources))}")
    if not is_ours(type(layer)):  # its keys may mean anything, so they are shown as they were set
        return " ".join([*words, *(f"{key}={e.text}" for key, e in layer.section.entries.items())])
    # Layers have no common base for these keys, and some leave them unset.
    size, stride, groups = (getattr(layer, key, None) or 0 for key in ("size", "stride", "groups"))
    if size:
        words.append(f"{size}x{size}" + (f"/{stride}" if stride > 1 else ""))
    if groups > 1:
        words.append(f"{groups} groups")
    if (activation := getattr(layer, "activation", None)) not in (None, "linear"):
        words.append(str(activation))
    return " ".join(words)


def _show_totals(console: Console, graph: "Graph", summary: "Summary") -> None:
    rows, row = graph.net.rows, "row" if graph.net.flat else "picture"
    console.print(
        f"\n{len(summary.layers)} layers, {summary.parameters:,} parameters, "
        f"{summary.bflops:.3f} BFLOPs a {row}",
        style="bold",
    )
    console.print(f"Weights file: {summary.weights_bytes:,} bytes")
    console.print(
        f"All outputs: {summary.output_bytes / 1e6:,.1f} MB a {row}; with their deltas, "
        f"{2 * rows * summary.output_bytes / 1e6:,.1f} MB for a training mini-batch of {rows}"
    )
