import ast
import subprocess
import sys
from pathlib import Path

import numba_darknet as nd

PACKAGE = Path(nd.__file__).parent
# What each part of the engine may import. The jobs built on it may import any of these.
ENGINE = {
    "errors": set(),
    "system": set(),
    "formats": set(),
    "kernels": set(),
    "targets": {"kernels", "system"},
    "graph": {"formats", "kernels"},
    "layers": {"formats", "graph", "kernels"},
    "plan": {"graph", "kernels", "targets"},
    "model": {"formats", "graph", "kernels", "layers", "plan", "targets"},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("numba_darknet"):
            names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
            yield from names


def test_imports_point_towards_the_engine():
    files = {
        path: path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for path in PACKAGE.rglob("*.py")
    }
    assert set(ENGINE) <= set(files.values())
    for path, part in files.items():
        imports = set(imported_parts(path)) - {part, "errors"}
        if part in ENGINE:
            assert imports <= ENGINE[part], path
        elif part != "__main__":
            assert "cli" not in imports, path


def modules_after(program):
    listing = "import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run(
        [sys.executable, "-c", f"{program}\n{listing}"],
        capture_output=True,
        text=True,
        check=True,
        cwd=PACKAGE.parent,
    )
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_neither_numpy_nor_numba():
    modules = modules_after("from numba_darknet.cli.app import run; run(['--help'])")
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "llvmlite", "PIL"}


def test_cached_kernels_run_without_numba_or_cuda(tmp_path):
    cfg = tmp_path / "net.cfg"
    cfg.write_text("[net]\nwidth=8\nheight=8\nchannels=3\n[conv]\nfilters=8\nactivation=leaky\n")
    nd.load(cfg, device="cpu")
    modules = modules_after(
        "import numpy, numba_darknet as nd\n"
        f"nd.load({str(cfg)!r}, device='cpu').forward(numpy.zeros((1, 3, 8, 8)))"
    )
    assert "llvmlite" in modules
    assert not modules & {"numba", "cuda"}


def test_every_exported_name_exists():
    assert all(getattr(nd, name).__doc__ for name in nd.__all__)
