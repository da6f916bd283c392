"""`nd export`: a network as an ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from numba_darknet import zoo
from numba_darknet.cli import options
from numba_darknet.cli.output import printable, results_console
from numba_darknet.errors import Place
from numba_darknet.formats.files import atomic_write, descriptor_of
from numba_darknet.formats.outputs import prepare_outputs


def export(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    raw: Annotated[
        bool, typer.Option("--raw", help="Give the outputs of net.forward, not decoded boxes.")
    ] = False,
    names: Annotated[
        Path | None,
        typer.Option("--names", metavar="FILE", help="The .names file, for the metadata."),
    ] = None,
    size: options.Size = None,
    batch: Annotated[
        int | None,
        typer.Option("--batch", min=1, max=2**20, metavar="N", help="Fix the batch. Default: any."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a network as ONNX, with its boxes decoded and its batch norm folded."""
    from numba_darknet.export.deployment import deployable
    from numba_darknet.export.onnx_file import require_onnx
    from numba_darknet.inference.classes import class_names, names_beside
    from numba_darknet.model.model import Model, read_graph

    require_onnx()
    if (
        zoo.is_file(out)
        and out.is_file()
        and out.suffix.lower() != ".onnx"
        and not descriptor_of(out)
    ):
        cause = "this file exists, and its name does not end in .onnx."
        raise Place(out).error(cause, "Check the order: CFG WEIGHTS OUT.onnx.")
    files = zoo.resolve(cfg, weights)
    graph = read_graph(files.cfg, size=options.parse_size(size))
    classes = class_names(graph, names or files.names, files.weights)
    model = Model(graph, files.weights, training=False)
    inputs = files.cfg, files.weights, names, *names_beside(files.cfg, files.weights)
    prepare_outputs([out], inputs, flag="OUT", overwrite=overwrite)
    document, shapes = deployable(model, classes, raw, batch)
    with atomic_write(out, marked=True) as file:
        file.write(document)
    console = results_console(out)
    console.print(printable(f"Saved {out} ({len(document) / 1e6:,.1f} MB)"))
    for name, shape in shapes.items():
        console.print(f"  {name}: {' x '.join(map(str, shape))}")
