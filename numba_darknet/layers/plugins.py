"""Loads the files that register layers and activations. No cfg or weights file can name one."""

import sys
import traceback
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import StrPath
from numba_darknet.kernels.registration import PLUGIN_NAMES
from numba_darknet.kernels.source import mistake

ENTRY_POINT_GROUP = "numba_darknet.plugins"
_loaded: set[Path] = set()
_installed: set[tuple[str, str]] = set()  # the keys of PLUGIN_NAMES that entry points gave


def load_plugin(path: StrPath) -> None:
    """Runs a Python file, once, as `--plugin` does. It can import the modules beside it."""
    given, file = Path(path), Path(path).expanduser().resolve()
    if not file.is_file():
        cause = "this is a folder." if file.is_dir() else "there is no such file."
        raise Place(given).error(cause, "Give the Python file that registers the layer.")
    if file.suffix != ".py":
        raise Place(given).error("a plugin is a .py file.", "Check the order of the arguments.")
    if file in _loaded:
        return

    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    if str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        if root == file.parent or not _is_found_in(parts[0], root):
            _run(file)
        else:
            import_module(".".join(parts))
    except DarknetError:
        raise
    except Exception as error:
        raise _failure(error, file) from error
    _loaded.add(file)


def _is_found_in(name: str, folder: Path) -> bool:
    """Whether `import name` gives that folder's module, and not another of the same name."""
    try:
        spec = find_spec(name) if name.isidentifier() else None
    except ValueError:  # a module of that name exists, and has no file
        return False
    here = folder / f"{name}.py", folder / name / "__init__.py"
    return spec is not None and Path(spec.origin or "").resolve() in here


def _run(file: Path) -> None:
    """From the source. Python's cached bytecode misses an edit that keeps the size and second."""
    name = file.stem
    if not _is_found_in(name, file.parent):
        name = f"nd_plugin_{len(sys.modules)}"
    elif name in sys.modules:
        return
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise


def _failure(error: Exception, file: Path) -> DarknetError:
    fix = "Mend the plugin, which did not load."
    if isinstance(error, SyntaxError):
        return mistake(Place(Path(error.filename or file), error.lineno), f"{error.msg}.", fix)
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == file]
    cause = f"{type(error).__name__}: {str(error).rstrip('.')}."
    return mistake(Place(file, lines[-1] if lines else None), cause, fix)


@cache
def load_installed() -> None:
    """Imports all entry points, whatever the cfg. A broken one must not stop other networks."""
    from importlib.metadata import entry_points

    before = set(PLUGIN_NAMES)
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            Place(f"plugin {entry.name}").warn(
                f"{entry.value} did not load, so its layers are missing. "
                f"{type(error).__name__}: {error}"
            )
    _installed.update(PLUGIN_NAMES.keys() - before)


def plugin_files() -> list[Path]:
    """What a new process must load to have this one's layers. It finds installed ones itself."""
    files: dict[Path, None] = {}
    for key, origin in PLUGIN_NAMES.items():
        if origin.module == "__main__":  # loading it would run the whole script again
            origin.place.warn(f"other processes will not have {key[1]}. Move it to its own file.")
        elif key not in _installed:
            files[origin.file] = None
    return list(files)


def load_plugins(files: list[Path]) -> None:
    for file in files:
        load_plugin(file)
