"""Kernels' machine code: from the disk cache, else through a compiler."""

from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from numba_darknet.targets.cache import KernelCache, Variant

INSTRUCTIONS = [Path(__file__).with_name(name) for name in ("instructions.py", "words.py")]
COMPILER_PACKAGES = "numba-cuda", "cuda-bindings", "nvidia-nvvm", "nvidia-nvjitlink"


def compiler_versions() -> dict[str, str | None]:
    """Of the packages that make cubins, without importing them. None means not installed."""
    versions: dict[str, str | None] = {}
    for package in COMPILER_PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            versions[package] = None
    return versions


def cubins(variants: Iterable[Variant], architecture: int) -> dict[Variant, bytes]:
    def compile_all(missing: dict[str, Variant]) -> Iterator[tuple[str, bytes]]:
        from numba_darknet.targets.cuda.codegen import assemble, compile_ptx

        for key, variant in missing.items():
            yield key, assemble(compile_ptx(variant), architecture).cubin

    sources = [Path(__file__), Path(__file__).with_name("codegen.py"), *INSTRUCTIONS]
    cache = KernelCache("cuda", f"sm_{architecture} {compiler_versions()}", sources)
    found = cache.cached_or_compiled(variants, compile_all, "CUDA")
    return {variant: code for variant, _, code in found}
