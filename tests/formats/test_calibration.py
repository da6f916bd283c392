import hashlib
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

import numba_darknet as nd
from numba_darknet.formats.calibration import (
    Calibration,
    as_stored,
    read_calibration,
    write_calibration,
)

STORED = Path(__file__).parent / "calibration-version-1"
FILES = STORED / "net.cfg", STORED / "net.weights"
TEXT = (STORED / "net.calibration").read_text()
ODD = "null", "[]", "{}", '""', "-1", "0", "2", "1e308", "NaN", "true", "[[1]]", "9" * 400


def test_a_file_of_version_1_opens_whole_and_fits_its_network(tmp_path):
    calibration, plain = read_calibration(STORED / "net.calibration"), json.loads(TEXT)
    assert calibration.weights_sha256 == hashlib.sha256(FILES[1].read_bytes()[20:]).hexdigest()
    assert list(calibration.ranges) == [1, 2]
    for layer in plain["layers"]:
        rows = np.float32([layer["low"], layer["high"], layer["mean"]])
        np.testing.assert_array_equal(calibration.ranges[layer["layer"]], rows)
        assert calibration.weight_bits[layer["layer"]] == layer["weight_bits"]
    write_calibration(tmp_path / "again", calibration)
    assert (tmp_path / "again").read_text() == TEXT
    x = np.random.default_rng(0).random((1, 3, 16, 16), np.float32)
    (y,) = nd.load(*FILES, precision="int8", calibration=STORED / "net.calibration").forward(x)
    (exact,) = nd.load(*FILES, device="cpu").forward(x)
    assert np.linalg.norm(y - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("seed", range(20))
def test_what_is_written_is_read_back_however_an_editor_saves_it(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a"
    ranges = {}
    for layer in rng.permutation(200)[: rng.integers(5)].tolist():
        values = rng.standard_normal((3, rng.integers(1, 70))) * 10.0 ** rng.integers(-30, 29)
        ranges[layer] = as_stored(np.sort(values, axis=0)[[0, 2, 1]])
    bits = {layer: int(rng.integers(7, 9)) for layer in ranges}
    write_calibration(path, Calibration("c", "w", ranges, bits))
    text = json.dumps(json.loads(path.read_text()), indent=seed % 3, sort_keys=seed % 2)
    path.write_text(text, ["utf-8", "utf-8-sig", "utf-16"][seed % 3], newline="\r\n")
    read = read_calibration(path)
    assert (read.cfg_sha256, read.weights_sha256, read.weight_bits) == ("c", "w", bits)
    np.testing.assert_equal(read.ranges, ranges)


def test_a_file_with_odd_values_is_refused_by_name_or_holds_true_ranges(tmp_path):
    rng, path, refused = random.Random(0), tmp_path / "odd", 0
    patterns = r'"[^"]*"|[-.\w]+', r"\[[^][]*\]", r"\{[^{}]*\}", r"(?s)."
    tokens = [list(re.finditer(pattern, TEXT)) for pattern in patterns]
    for _ in range(400):
        old = rng.choice(rng.choice(tokens))
        path.unlink(missing_ok=True)
        path.write_text(TEXT[: old.start()] + rng.choice(ODD) + TEXT[old.end() :])
        try:
            calibration = read_calibration(path)
        except nd.DarknetError as error:
            refused += str(error).startswith(str(path)) or pytest.fail(str(error))
            continue
        assert set(calibration.weight_bits.values()) <= {7, 8}
        for low, high, mean in calibration.ranges.values():
            assert (np.isfinite(high - low) & (low <= mean) & (mean <= high)).all()
    assert 200 < refused < 400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", ":1: this is not a calibration file"),
        (TEXT[:-30], ":3: .* damaged"),
        ("[" * 100_000, ": .* damaged"),
        ('[{"frame_id": 1}]', ": this is JSON, but not a calibration file"),
        (
            TEXT.replace('"version": 1', '"version": 2'),
            ": it has version 2, and this release reads",
        ),
        (TEXT.replace('"layer":2', '"layer":1'), ": it holds layer 1 twice"),
        (TEXT.replace('"low":[', '"low":[0,', 1), ": layer 1 does not have numbers"),
    ],
    ids=["empty", "cut", "deep", "other", "newer", "twice", "uneven"],
)
def test_a_fault_is_named(tmp_path, text, cause):
    (tmp_path / "a").write_text(text)
    with pytest.raises(nd.DarknetError, match=f"a{cause}"):
        read_calibration(tmp_path / "a")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a").open("wb") as file:
        file.truncate(2**26 + 1)
    with pytest.raises(nd.DarknetError, match=r"over the limit of .* for a calibration file"):
        read_calibration(tmp_path / "a")
