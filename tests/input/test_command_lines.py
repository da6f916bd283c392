"""Flags are in cli/test_app.py; sources and swapped arguments in cli/test_detect.py; NaN, Ctrl-C
and a full disk in training/; an unusable GPU in targets/cuda/test_driver.py."""

import json
import os
import subprocess
from pathlib import Path

from support.runs import ND

import numba_darknet


def test_a_wildcard_gives_json_from_another_folder_with_no_display_and_no_input(tmp_path):
    Path("elsewhere").mkdir()
    files = (tmp_path / name for name in ("dots.cfg", "dots.weights", "images/*"))
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    environment["PYTHONPATH"] = str(Path(numba_darknet.__file__).parents[1])
    never_written, keyboard = os.pipe()  # waiting for a key would never end
    try:
        done = subprocess.run(
            [*ND, "detect", *files, "--cpu", "--json", "-"],
            cwd="elsewhere",
            env=environment,
            stdin=never_written,
            capture_output=True,
            timeout=600,
            check=True,
        )
    finally:
        os.close(never_written)
        os.close(keyboard)
    frames = [(Path(one["filename"]).name, len(one["objects"])) for one in json.loads(done.stdout)]
    assert frames == [("a.png", 2), ("b.png", 2)]
    assert b"4 objects in 2 pictures" in done.stderr
