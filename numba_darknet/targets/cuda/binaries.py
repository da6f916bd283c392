"""Kernels' machine code: from the disk cache, else through a compiler."""

from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path

from numba_darknet.targets.cache import KernelCache, Variant
from numba_darknet.targets.progress import while_compiling

# Each cubin is a module of its own, so all kernels can have one name.
SYMBOL = "numba_darknet_kernel"
INSTRUCTIONS = [Path(__file__).with_name(name) for name in ("instructions.py", "words.py")]
COMPILER_PACKAGES = "numba-cuda", "cuda-bindings", "nvidia-nvvm", "nvidia-nvjitlink"


def cached_or_compiled(
    cache: KernelCache,
    variants: Iterable[Variant],
    compile_kernel: Callable[[Variant, str], bytes],
    title: str,
) -> list[tuple[Variant, str, bytes]]:
    """Each variant with its key and its code."""
    keys = {variant: cache.key(variant) for variant in variants}
    codes = {key: code for key in keys.values() if (code := cache.load(key)) is not None}
    missing = {key: variant for variant, key in keys.items() if key not in codes}
    compiled = ((key, compile_kernel(variant, key)) for key, variant in missing.items())
    for key, code in while_compiling(compiled, len(missing), title):
        cache.store(key, code)
        codes[key] = code
    return [(variant, key, codes[key]) for variant, key in keys.items()]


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
    def compile_kernel(variant: Variant, key: str) -> bytes:
        from numba_darknet.targets.cuda.codegen import assemble, compile_ptx

        return assemble(compile_ptx(variant), architecture).cubin

    sources = [Path(__file__), Path(__file__).with_name("codegen.py"), *INSTRUCTIONS]
    cache = KernelCache("cuda", f"sm_{architecture} {compiler_versions()}", sources)
    found = cached_or_compiled(cache, variants, compile_kernel, "CUDA")
    return {variant: code for variant, _, code in found}
