from pathlib import Path

import pytest

from numba_darknet.errors import DarknetError, DarknetWarning
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.names import read_names

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "text",
    ["my données/#1.txt", '"my données/#1.txt" # note', "my données\\#1.txt ; note"],
)
def test_a_path_may_have_spaces_quotes_and_backslashes(write, text):
    train = write("my données/#1.txt", "")
    data = read_data(write("a.data", f"classes = 3 # three\ntrain = {text}\nbackup = backup/"))
    assert (data.classes, data.train, data.valid, data.backup) == (3, train, None, Path("backup"))
    assert data.require("train") == train


def test_the_current_folder_is_tried_first(write, monkeypatch):
    write("set/train.txt", "")
    monkeypatch.chdir(write("here/train.txt", "").parent)
    assert read_data(write("set/a.data", "train=train.txt")).train == Path("train.txt")


def test_a_missing_file_matters_only_when_it_is_required(write, tmp_path):
    data = read_data(write("a.data", "classes=2\ntrain=gone.txt"))
    with pytest.raises(DarknetError, match=r"a\.data:2: gone\.txt does not exist") as caught:
        data.require("train")
    assert f"{Path.cwd() / 'gone.txt'} and {tmp_path / 'gone.txt'}" in str(caught.value)
    with pytest.raises(DarknetError, match="valid is not set"):
        data.require("valid")


def test_an_unknown_key_gets_the_nearest_known_one(write):
    with pytest.warns(DarknetWarning, match=r"a\.data:1: .*'class'.*Did you mean classes"):
        read_data(write("a.data", "class=3\ntrain=t.txt"))


def test_classes_must_match_the_cfg(write):
    data = read_data(write("a.data", "classes=2"))
    assert data.class_names(2, "a.cfg") == ["0", "1"]
    with pytest.raises(DarknetError, match=r"classes=2, but a\.cfg has classes=80"):
        data.class_names(80, "a.cfg")


@pytest.mark.parametrize(
    ("text", "message"),
    [("classes=0", "not positive"), ("[net]\nwidth=3", r"\.cfg file"), ("a.jpg", r"not a \.data")],
)
def test_a_bad_data_file_is_refused(write, text, message):
    with pytest.raises(DarknetError, match=message):
        read_data(write("a.data", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat\n\ndog", ":2: .*2 names on 3 lines.*classes=2"),
        ("cat\ndog\nfox", "3 names.*classes=2"),
        ("", "0 names"),
    ],
)
def test_names_must_fill_the_classes(write, text, message):
    with pytest.raises(DarknetError, match=message):
        read_names(write("a.names", text), 2)


def test_a_name_twice_warns_unless_it_is_hidden(write):
    assert len(read_names(write("a.names", "dont_show\ndont_show"))) == 2
    with pytest.warns(DarknetWarning, match=":3: 'cat' is also on line 1"):
        read_names(write("a.names", "cat\ndog\ncat"))
