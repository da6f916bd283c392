"""Runs tests on other processors, under qemu-user.

Usage: python scripts/emulate.py PROCESSOR... [--folder FOLDER] [-- PYTEST_ARGUMENTS]

It needs x86-64 Linux, qemu-user, a Python with this package and pytest, and for Arm micromamba.
An aarch64 Python and its wheels are installed in FOLDER, once. All processors share one kernel
cache there, so naming `host` first shows that none of them runs another's instructions.
"""

import argparse
import compileall
import os
import shlex
import shutil
import site
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
GLIBC_MINOR = 28


class Processor(NamedTuple):
    """QEMU's name for it, and the dot instructions that the engine must find on it.

    An Arm core also has its part number and features, as Linux lists them.
    """

    model: str
    dots: tuple[str, ...]
    part: int = 0
    features: str = ""


_A76 = "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp asimdrdm lrcpc asimddp"
PROCESSORS = {
    "cortex-a72": Processor("cortex-a72", (), 0xD08, "fp asimd crc32"),
    "cortex-a76": Processor("cortex-a76", ("sdot",), 0xD0B, _A76),
    # As a Neoverse N2. QEMU's own choices for the vector length and for signing pointers are slow.
    "max": Processor(
        "max,sve-default-vector-length=16,pauth-impdef=on",
        ("bfdot", "sdot"),
        0xD49,
        f"{_A76} sve sve2 i8mm bf16",
    ),
    "nehalem": Processor("Nehalem", ("pmaddwd", "pmaddubsw")),
    "sandybridge": Processor("SandyBridge,-x2apic,-tsc-deadline", ("pmaddwd", "pmaddubsw")),
}
CASES = "layers/mini_csp", "layers/conv_depthwise", "heads/yolo_two_heads"


def short_set(dots: tuple[str, ...]) -> list[str]:
    instructions = "tests/targets/test_cpu_dots.py::test_an_instruction_gives_its_models_bits"
    product = "tests/targets/test_cpu_narrow.py::test_a_narrow_product_is_near_the_exact_one"
    conformance = "tests/test_conformance.py::test_the_cpu_gives_darknets_numbers"
    return [
        *(f"{instructions}[{name}]" for name in dots),
        *(f"{product}[(2, 40, 17, 11, 48, 3, 2, 1)-{name}]" for name in dots),
        "tests/targets/test_cpu_host.py",
        *(f"{conformance}[{case}]" for case in CASES),
    ]


def install_arm(folder: Path) -> None:
    """Python and the C library from conda-forge, and the wheels that pip would take on Arm."""
    if (done := folder / "installed").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    create = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", "linux-aarch64"]
    packages = f"python={VERSION}", f"sysroot_linux-aarch64=2.{GLIBC_MINOR}", "libstdcxx"
    subprocess.run([*create, "-p", str(folder), *packages], check=True)
    library = folder / "lib" / f"python{VERSION}"
    compileall.compile_dir(library, maxlevels=1, quiet=2)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC_MINOR + 1))]
    install = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:"]
    install += [f"--platform={tag}_aarch64" for tag in tags]
    testing = "hypothesis", "pytest", "pytest-xdist"
    subprocess.run([*install, f"--target={folder / 'wheels'}", *needed, *testing], check=True)
    done.touch()


def arm_root(folder: Path, arm: Path, processor: Processor) -> Path:
    """Files that QEMU shows in place of the host's. LLVM reads the core's name from cpuinfo."""
    (folder / "proc").mkdir(parents=True)
    (folder / "proc" / "cpuinfo").write_text(
        f"processor\t: 0\nFeatures\t: {processor.features}\n"
        f"CPU implementer\t: 0x41\nCPU part\t: {processor.part:#x}\n"
    )
    for name in "lib", "lib64":
        (folder / name).symlink_to(arm / "aarch64-conda-linux-gnu" / "sysroot" / name)
    return folder


def emulated_python(folder: Path, name: str) -> Path:
    """That of a virtual environment, so that the processes which it starts are emulated too."""
    processor, home = PROCESSORS[name], folder / name
    shutil.rmtree(home, ignore_errors=True)
    if processor.part:
        install_arm(arm := folder / "aarch64")
        real, packages = arm / "bin" / f"python{VERSION}", [str(arm / "wheels")]
        root = arm_root(home / "root", arm, processor)
        qemu = ["qemu-aarch64", "-L", str(root), "-E", f"LD_LIBRARY_PATH={arm / 'lib'}"]
    else:
        real, packages = Path(sys.executable).resolve(), site.getsitepackages()
        qemu = ["qemu-x86_64"]
    python, own = home / "bin" / "python", home / "lib" / f"python{VERSION}" / "site-packages"
    own.mkdir(parents=True)
    (own / "packages.pth").write_text("\n".join([str(ROOT), *packages]))
    (home / "pyvenv.cfg").write_text(f"home = {real.parent}\n")
    command = shlex.join([*qemu, "-cpu", processor.model, "-0", str(python), str(real)])
    python.parent.mkdir()
    python.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    python.chmod(0o755)
    return python


def passes(folder: Path, name: str, arguments: list[str]) -> bool:
    print(f"Testing on {name}", flush=True)
    python, dots = sys.executable, PROCESSORS["nehalem"].dots  # which every x86 host has
    options = ["-n0", "-m", "", f"--compiler={sys.executable}"]
    if name != "host":
        python, dots = str(emulated_python(folder, name)), PROCESSORS[name].dots
        options.append(f"--dots={','.join(dots)}")
    command = [python, "-m", "pytest", *options, *(arguments or short_set(dots))]
    environment = {**os.environ, "ND_CACHE_DIR": str(folder / "cache")}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("processors", nargs="+", choices=["host", *PROCESSORS])
    parser.add_argument("--folder", type=Path, help="kept for the next run; default: temporary")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    given, for_pytest = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    programs = {"qemu-x86_64": "qemu-user"}
    if any(PROCESSORS[name].part for name in given.processors if name != "host"):
        programs |= {"qemu-aarch64": "qemu-user", "micromamba": "micromamba"}
    if missing := {package for program, package in programs.items() if not shutil.which(program)}:
        parser.error(f"install {' and '.join(sorted(missing))} first")
    with TemporaryDirectory(prefix="nd-emulate-") as temporary:
        folder = (given.folder or Path(temporary)).resolve() / "emulated"
        failed = [name for name in given.processors if not passes(folder, name, for_pytest)]
    sys.exit(f"Failed on {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
