"""What this machine offers, and whether its devices compute what its CPU does."""

import platform
import tempfile
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError
from numba_darknet.inference.network import load
from numba_darknet.system.folders import cache_folder
from numba_darknet.targets.choice import gpu_target
from numba_darknet.targets.cpu.machine import this_machine, usable_cores
from numba_darknet.targets.cuda.binaries import compiler_versions
from numba_darknet.targets.cuda.chip import OLDEST_WITH_TENSOR_CORES
from numba_darknet.targets.cuda.discovery import Unusable, chips, started_driver, version_text
from numba_darknet.training.engine import Engine

_FEATURES = "avx512f", "avx2", "fma", "sse4.2", "neon", "sve"
_TOLERANCES = {"fp32": 1e-4, "tf32": 2e-2, "fp16": 2e-2}
# A thin product, a tiled one, a depthwise one, sums, and the gradients of all.
_SHAPE = 2, 3, 12, 14
_CFG = (
    "[net]\nbatch={}\nchannels={}\nheight={}\nwidth={}\nlearning_rate=0.01\n".format(*_SHAPE)
    + "".join(
        f"[convolutional]\nsize=3\npad=1\nactivation=logistic\n{keys}\n"
        for keys in ("filters=18\nbatch_normalize=1", "filters=18\ngroups=18", "filters=21")
    )
    + "[cost]\n"
)


@dataclass
class Processor:
    name: str
    features: list[str]
    lanes: int
    threads: int


@dataclass
class Cache:
    folder: str
    kernels: int
    bytes: int
    problem: str | None


@dataclass
class Card:
    device: str
    name: str
    compute_capability: float
    free_bytes: int | None = None
    problem: str | None = None


@dataclass
class Cuda:
    packages: dict[str, str | None]
    driver: str | None = None
    gpus: list[Card] = field(default_factory=list)
    problem: str | None = None


@dataclass
class Check:
    """`error` is the distance from the CPU's outputs and update, over their length."""

    device: str
    precision: str
    error: float | None = None
    problem: str | None = None


def versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("numba", "llvmlite", "numpy")}
    return {"python": platform.python_version(), **packages}


def describe_processor() -> Processor:
    machine = this_machine()
    features = [name for name in _FEATURES if f"+{name}" in machine.features.split(",")]
    return Processor(machine.name, features, machine.width.lanes, usable_cores())


def describe_cache() -> Cache:
    folder = cache_folder()
    try:
        sizes = [file.stat().st_size for file in folder.glob("kernels/*/*.bin")]
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        problem = f"it cannot be written ({error.strerror}). Set ND_CACHE_DIR to another folder."
        return Cache(str(folder), 0, 0, problem)
    return Cache(str(folder), len(sizes), sum(sizes), None)


def describe_cuda() -> Cuda:
    cuda = Cuda(compiler_versions())
    try:
        driver = started_driver()
    except Unusable as reason:
        cuda.problem = str(reason)
        return cuda
    cuda.driver = version_text(driver.get("cuDriverGetVersion"))
    for index, chip in enumerate(chips(driver)):
        cuda.gpus.append(card := Card(f"cuda:{index}", chip.name, chip.architecture / 10))
        try:
            card.free_bytes = int(gpu_target(index, "fp32").free_bytes())
        except Unusable as reason:
            card.problem = str(reason)
    return cuda


def check_devices(cuda: Cuda, simulator: bool) -> list[Check]:
    checks = [Check("cuda-sim", "fp32")] if simulator else []
    for card in cuda.gpus:
        if card.problem is None:
            modern = card.compute_capability >= OLDEST_WITH_TENSOR_CORES / 10
            checks += [Check(card.device, name) for name in (_TOLERANCES if modern else ["fp32"])]

    with tempfile.TemporaryDirectory(prefix="nd-doctor-") as name:
        folder = Path(name)
        expected = _results(folder, "cpu", "fp32")
        sound = all(np.isfinite(array).all() and array.any() for array in expected)
        for check in checks:
            _compare(check, folder, expected)
    return [Check("cpu", "fp32", None, None if sound else "its results are not finite."), *checks]


def _compare(check: Check, folder: Path, expected: list[NDArray[np.float32]]) -> None:
    try:
        found = _results(folder, check.device, check.precision)
    except (DarknetError, ImportError, OSError, RuntimeError) as error:
        check.problem = " ".join(str(error).split())
        return
    pairs = zip(found, expected, strict=False)  # fp16 has no update
    distance = float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))
    check.error = distance if np.isfinite(distance) else None
    if not distance <= _TOLERANCES[check.precision]:
        check.problem = f"its results are off by {distance:.1e}. Use --cpu, and please report this."


def _results(folder: Path, device: str, precision: str) -> list[NDArray[np.float32]]:
    """A forward pass, and what a training step adds to the weights."""
    cfg, random = folder / "net.cfg", np.random.default_rng(0)
    cfg.write_text(_CFG)
    x = random.random(_SHAPE, np.float32)
    results = load(cfg, device=device, precision=precision, batch=len(x)).forward(x)
    if precision != "fp16":
        engine = Engine(cfg, device=device, precision=precision)
        before = _weights_of(engine)
        engine.step(x, random.random(results[0].shape))
        results.append(_weights_of(engine) - before)
    return results


def _weights_of(engine: Engine) -> NDArray[np.float32]:
    """Without the padding between the arrays, which may hold anything."""
    return np.concatenate([array.ravel() for array in engine.current_model().arrays.values()])
