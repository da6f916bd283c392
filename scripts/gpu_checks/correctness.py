"""The stages that check numbers. Each prints what it found, and returns whether it passed."""

import importlib
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba_darknet as nd
from numba_darknet.targets.cpu.machine import usable_cores

TESTS = Path(__file__).resolve().parents[2] / "tests"
# Each worker has a context on the GPU, of some hundred megabytes.
MOST_WORKERS = 8
# Sanitizers are slow. These have products, depthwise runs, sums, pooling and a loss.
SAMPLE = "layers/conv_bn", "layers/conv_depthwise", "heads/yolo_basic"
LEAST_MAP = 0.68


def conformance(device: str, assets: Path, out: Path) -> bool:
    cases, workers = _support().cases(), max(1, min(MOST_WORKERS, usable_cores() - 2))
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        passed = sum(pool.map(_passes, cases, [device] * len(cases)))
    print(f"{passed} of {len(cases)} conformance cases pass on {device}.")
    return passed == len(cases) > 0


def sample(device: str, assets: Path, out: Path) -> bool:
    passed = [_passes(case, device) for case in SAMPLE]
    return all(passed)


def blood_cells(device: str, assets: Path, out: Path) -> bool:
    folder = assets / "datasets" / "bccd"
    data, cfg = folder / "bccd.data", folder / "yolo-fastest-bccd.cfg"
    with TemporaryDirectory(prefix="nd-bccd-") as run:
        trained = nd.train(data, cfg, folder / "yolo-fastest-1.1.conv.109", out=run, device=device)
        found, on_cpu = (nd.evaluate(data, cfg, trained.weights, device=d) for d in (device, "cpu"))
    score, cpu_score = vars(found)["map"], vars(on_cpu)["map"]
    print(f"mAP@0.5 is {score:.3f} on {device}, and {cpu_score:.3f} on the CPU with those weights.")
    print(f"Training on the CPU reaches {LEAST_MAP} or more.")
    return bool(score >= LEAST_MAP and abs(score - cpu_score) < 0.005)


def _support() -> Any:
    """The test suite's own checks."""
    if str(TESTS) not in sys.path:
        sys.path.append(str(TESTS))
    return importlib.import_module("support.conformance")


def _passes(case: str, device: str) -> bool:
    with TemporaryDirectory(prefix="nd-case-") as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", nd.DarknetWarning)
        try:
            _support().check_case(case, Path(folder), device=device)
        except Exception as error:  # whatever went wrong, the other cases still tell something
            print(f"FAILED {case}: {error!r}", flush=True)
            return False
    return True
