"""`nd doctor`: what this machine offers, and whether it works."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.output import prepare_json, printable, results_console, write_json

if TYPE_CHECKING:
    from numba_darknet.profiling.diagnosis import Card, Check


def doctor(
    simulator: Annotated[bool, typer.Option("--simulator", help="Also check cuda-sim.")] = False,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show the CPU, the kernel cache and the GPUs, and check a small network on each device."""
    from numba_darknet.profiling import diagnosis

    prepare_json(json, overwrite=overwrite)
    console = results_console(json)

    def show(title: str, text: str) -> None:
        console.print(printable(f"{title:<15}{text}"))

    versions, cpu = diagnosis.versions(), diagnosis.describe_processor()
    show("Versions", _listed(versions))
    features = " ".join(cpu.features) or "no known vector extension"
    show("CPU", f"{cpu.name}: {features}; {cpu.lanes} lanes; threads: {cpu.threads}")
    cache = diagnosis.describe_cache()
    content = f"{cache.kernels:,} kernels, {cache.bytes / 2**20:,.1f} MB"
    show("Kernel cache", f"{cache.folder}: {cache.problem or content}")

    cuda = diagnosis.describe_cuda()
    show("CUDA packages", _listed({k: v for k, v in cuda.packages.items() if v}) or "not installed")
    show("CUDA driver", f"unusable: {cuda.problem}" if cuda.problem else f"for CUDA {cuda.driver}")
    for card in cuda.gpus:
        show(card.device, _card_text(card))

    checks = diagnosis.check_devices(cuda, simulator)
    for check in checks:
        show("Check", f"{check.device} {check.precision}: {_verdict(check)}")
    facts = {"cpu": asdict(cpu), "cache": asdict(cache), "cuda": asdict(cuda)}
    write_json({"versions": versions, **facts, "checks": [*map(asdict, checks)]}, json)
    if any(check.problem for check in checks):
        raise typer.Exit(1)


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _card_text(card: "Card") -> str:
    free = f"{(card.free_bytes or 0) / 2**30:,.1f} GB free; {card.toolchain}"
    state = f"unusable: {card.problem}" if card.problem else free
    return f"{card.name}, compute capability {card.compute_capability}, {state}"


def _verdict(check: "Check") -> str:
    if check.problem:
        return f"FAILED: {check.problem}"
    return "runs and trains" if check.error is None else f"within {check.error:.0e} of the CPU"
