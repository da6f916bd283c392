import os
import shutil
import sys
from pathlib import Path

import pytest

from numba_darknet.errors import DarknetError
from numba_darknet.formats.files import atomic_write
from numba_darknet.formats.marks import is_marked
from numba_darknet.formats.outputs import prepare_outputs


@pytest.fixture
def result(tmp_path):
    with atomic_write(tmp_path / "a.txt", marked=True) as file:
        file.write(b"0 .5 .5 .1 .1")
    return tmp_path / "a.txt"


def edit_and_keep_size_and_time(path):
    status = path.stat()
    path.write_bytes(b"1 .5 .5 .1 .1")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_an_untouched_result_may_be_replaced_and_nothing_is_stored_beside_it(result):
    prepare_outputs([result])
    assert list(result.parent.iterdir()) == [result]


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text("1 .2 .2 .1 .1"),
        lambda path: path.write_text(""),
        lambda path: path.chmod(0o444),
        edit_and_keep_size_and_time,
    ],
)
def test_a_changed_result_needs_overwrite(result, change):
    change(result)
    with pytest.raises(DarknetError, match="--overwrite"):
        prepare_outputs([result])
    prepare_outputs([result], overwrite=True)


def test_a_copy_or_an_unmarked_file_of_ours_is_a_persons(result):
    with atomic_write(result.with_name("run_final.weights")) as file:
        file.write(b"hours of work")
    for path in (
        shutil.copy2(result, result.with_name("b.txt")),
        result.with_name("run_final.weights"),
    ):
        with pytest.raises(DarknetError, match="--overwrite"):
            prepare_outputs([path])


def test_an_input_is_refused_under_any_name_even_with_overwrite(result):
    os.link(result, link := result.with_name("link"))
    with pytest.raises(DarknetError, match="overwrite an input"):
        prepare_outputs([link], [result], overwrite=True)


def test_an_empty_temporary_file_and_the_null_device_are_fine(tmp_path):
    (tmp_path / "tmp.json").touch()
    prepare_outputs([tmp_path / "tmp.json", os.devnull, tmp_path / "new/a"], [os.devnull])
    assert (tmp_path / "new").is_dir()


def test_a_mark_of_version_1_is_still_known(result, monkeypatch):
    monkeypatch.setattr(os.path, "realpath", lambda path: "/labels/a.txt")
    assert not is_marked(result)
    os.utime(result, ns=(0, 1_700_000_000_000_000_000 + 50088500))
    assert is_marked(result)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and /dev/fd")
def test_a_private_file_stays_private_and_an_open_log_is_appended_to(result):
    result.chmod(0o600)
    with atomic_write(result) as file:
        file.write(b"one ")
    assert result.stat().st_mode & 0o777 == 0o600
    with result.open("ab") as log:
        prepare_outputs([name := Path(f"/dev/fd/{log.fileno()}")])
        with atomic_write(name) as file:
            file.write(b"two")
    assert result.read_bytes() == b"one two"
