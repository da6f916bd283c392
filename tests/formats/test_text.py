import contextlib
import os
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numba_darknet.errors import DarknetError
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.labels import read_labels
from numba_darknet.formats.lists import read_list
from numba_darknet.formats.names import read_names

pytestmark = pytest.mark.filterwarnings("error")

READERS = [read_cfg, read_data, read_names, read_list, lambda path: read_labels(path, 3)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("end", ["", " \t", "\n\n  \n"])
def test_encodings_and_line_ends_give_the_same_names(write, encoding, newline, end):
    text = f"traffic light \nżółw\n猫{end}".replace("\n", newline)
    assert read_names(write("a.names", text.encode(encoding))) == [
        "traffic light",
        "żółw",
        "猫",
    ]


def test_a_legacy_code_page_is_refused_in_a_name_but_not_in_a_comment(write):
    with pytest.raises(DarknetError, match=r"a\.names:2: this line is not UTF-8"):
        read_names(write("a.names", "cat\nbär".encode("cp1252")))
    cfg = read_cfg(write("a.cfg", "# 网络\n[net]\nwidth=8 # größe\n[avg]".encode("gb18030")))
    assert cfg.net.entries["width"].integer() == 8


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"\x07\x00\x01\x02" * 50, "binary"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (bytes([0, 0, 0, 0, 2, 0, 0, 0, 5, 0, 0, 0]) + bytes(40), "swapped"),
        (b"\xff\xfea\x00b", "UTF-16"),
    ],
)
def test_a_wrong_kind_of_file_is_named(write, read, content, message):
    with pytest.raises(DarknetError, match=message):
        read(write("input", content))


@pytest.mark.parametrize("read", READERS)
def test_a_missing_file_shows_where_it_was_looked_for(tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DarknetError) as caught:
        read("absent")
    assert str(tmp_path / "absent") in str(caught.value)
    with pytest.raises(DarknetError, match="a folder"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("read", "size"),
    list(zip(READERS, [4 << 20, 1 << 20, 16 << 20, 4 << 30, 16 << 20], strict=True)),
)
def test_an_oversized_file_is_refused_by_its_size(write, read, size):
    path = write("input", "a\n")
    os.truncate(path, size + 1)
    with pytest.raises(DarknetError, match=f"(?s)limit of {size:,} bytes.*ND_LIMIT_SCALE"):
        read(path)


def test_limits_on_lines_can_be_raised(write, monkeypatch):
    many = write("many.names", "".join(f"{number}\n" for number in range(200_001)))
    long = write("long.names", "a\n" + "b" * (2**20 + 1))
    with pytest.raises(DarknetError, match="200,000 names"):
        read_names(many)
    with pytest.raises(DarknetError, match=r"long\.names:2: over the limit"):
        read_names(long)
    monkeypatch.setenv("ND_LIMIT_SCALE", "2")
    assert len(read_names(many)) == 200_001
    assert len(read_names(long)) == 2
    monkeypatch.setenv("ND_LIMIT_SCALE", "lots")
    with pytest.raises(DarknetError, match="positive number"):
        read_names(long)


FRAGMENTS = "[net] [yolo] [ ] = , # ; . - e 0 1 0.5 1e999 nan classes train ~ / \\ \" ' é"
NOISE = st.lists(st.sampled_from([*FRAGMENTS.split(), " ", "\n", "\r", "\0"]), max_size=30).map(
    "".join
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(content=st.binary(max_size=60) | NOISE.map(str.encode))
def test_any_bytes_are_read_or_refused_with_a_darknet_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "noise"
    for prefix in (b"", b"[net]\n[avg]\n", b"train=", b"0 0.5 0.5 "):
        path.write_bytes(prefix + content)
        for read in READERS:
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(DarknetError):
                assert read(path) is not None
