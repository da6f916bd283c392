"""`nd partial`: the first layers of a weights file, to start another training from."""

from pathlib import Path
from typing import Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.output import printable, results_console
from numba_darknet.errors import Place
from numba_darknet.formats.outputs import prepare_outputs


def partial(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write: NAME.conv.N.")],
    count: Annotated[int, typer.Argument(metavar="N", help="Keep layers 0 to N-1; see nd info.")],
    overwrite: options.Overwrite = False,
) -> None:
    """Cut a backbone: keep the weights of the first layers, and reset the iteration."""
    from numba_darknet.formats.backbone import write_backbone
    from numba_darknet.model.model import read_graph, stored_layers

    graph = read_graph(cfg, lenient=True)
    layers = stored_layers(graph)
    if not layers:
        raise Place(cfg).error("no layer of this network has weights.", "Check the cfg's path.")
    if not layers[0].index < count <= len(graph.nodes):
        raise Place(cfg).error(
            f"its first {count} layers are no backbone.",
            f"Give N from {layers[0].index + 1} to {len(graph.nodes)}; nd info lists the layers.",
        )
    prepare_outputs([out], [cfg, weights], flag="OUT", overwrite=overwrite)
    size = write_backbone(weights, out, layers, count)
    results_console(out).print(
        printable(f"Saved layers 0 to {count - 1} in {out} ({size:,} bytes).")
    )
