import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from numba_darknet.errors import DarknetError
from numba_darknet.formats.weights import LayerArrays, WeightsInfo, read_weights, write_weights

HEADER = struct.pack("<iiiQ", 0, 2, 5, 2**33)
VALUES = np.arange(1, 21, dtype="<f4")
BODY = VALUES.tobytes()


@pytest.fixture
def layers():
    """Of 8, 5 and 7 values."""
    shapes = {0: [(2,), (2, 3)], 2: [(5,)], 3: [(1,), (3, 2)]}
    return [
        LayerArrays(index, f"[layer {index}]", [np.zeros(shape, np.float32) for shape in own])
        for index, own in shapes.items()
    ]


def contents(layers):
    return np.concatenate([array.ravel() for layer in layers for array in layer.arrays])


@pytest.mark.parametrize(
    ("header", "seen", "transposed"),
    [
        (HEADER, 2**33, False),
        (struct.pack("<iiiI", 0, 1, 0, 77), 77, False),
        (struct.pack("<fffI", 0.01, 0.9, 0.0005, 77), 77, True),
        (struct.pack("<iiiQ", 1001, 2, 0, 77), 77, True),
    ],
)
def test_every_kind_of_header_is_read(write, layers, header, seen, transposed):
    info = read_weights(write("a.backup", header + BODY), layers, allow_backbone=False)
    assert info == WeightsInfo(seen, transposed, 3)
    assert_array_equal(contents(layers), VALUES)


def test_a_written_file_has_darknets_bytes(tmp_path):
    write_weights(tmp_path / "a", 2**33, [VALUES[:8].reshape(2, 4).copy(order="F"), VALUES[8:]])
    assert (tmp_path / "a").read_bytes() == HEADER + BODY


def test_a_backbone_loads_for_training_only(write, layers):
    path = write("a.conv.3", HEADER + BODY[:52])
    with pytest.raises(DarknetError, match=r"(?s)needs 100 bytes.*has 72.*backbone"):
        read_weights(path, layers, allow_backbone=False)
    assert read_weights(path, layers, allow_backbone=True).layers_read == 2
    assert_array_equal(contents(layers), [*VALUES[:13], *[0] * 7])


@pytest.mark.parametrize("allow_backbone", [False, True])
@pytest.mark.parametrize("size", [20, 21, 56, 99, 101, 104])
def test_a_wrong_size_is_refused_before_anything_is_read(write, layers, allow_backbone, size):
    path = write("a.weights", (HEADER + BODY * 2)[:size])
    with pytest.raises(DarknetError, match=f"needs 100 bytes, but the file has {size}"):
        read_weights(path, layers, allow_backbone=allow_backbone)
    assert not contents(layers).any()


def test_other_classes_show_where_to_cut_the_backbone(write, layers):
    with pytest.raises(DarknetError, match=r"nd partial CFG .*a\.weights a\.conv\.2 2"):
        read_weights(
            write("a.weights", HEADER + BODY * 2), layers, allow_backbone=True, backbone_end=2
        )


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_value_that_is_not_finite_names_its_layer(write, layers, bad):
    values = VALUES.copy()
    values[9] = bad
    with pytest.raises(DarknetError, match=r"layer 2, \[layer 2\], holds NaN"):
        read_weights(write("a", HEADER + values.tobytes()), layers, allow_backbone=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\0\0\0", "too few"),
        (b"<html><head>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (b"PK\x03\x04" + bytes(26) + b"best/data.pkl", r"PyTorch checkpoint \(\.pt\)"),
        (b"\x80\x02\x8a\x0a" + bytes(40), "PyTorch"),
        (b"\x08\x07\x12\x07pytorch" + bytes(40), "ONNX"),
        (b"# mine\n[net]\nwidth=416\n", r"(?s)\.cfg file.*swapped"),
        (b"person\nbicycle\ncar\n", "text file"),
    ],
)
def test_another_kind_of_file_is_named(write, layers, content, message):
    with pytest.raises(DarknetError, match=message):
        read_weights(write("a.weights", content), layers, allow_backbone=True)
