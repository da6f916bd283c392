"""Where the networks that come with the package lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def stock_cfg(name: str) -> Path:
    """A wheel carries cfg/ inside the package; a checkout has it beside the package."""
    installed = _PACKAGE / "cfg"
    folder = installed if installed.is_dir() else _PACKAGE.parent / "cfg"
    return folder / f"{name}.cfg"
