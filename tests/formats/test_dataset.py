import numpy as np
import pytest

from numba_darknet.errors import DarknetError, DarknetWarning
from numba_darknet.formats.dataset import read_dataset
from numba_darknet.formats.lists import read_list

pytestmark = pytest.mark.filterwarnings("error")

BOX = "0 0.5 0.5 0.2 0.2"


def test_a_list_finds_pictures_in_its_own_folder_and_in_others(write, tmp_path):
    near, far = write("lists/my pics/é.jpg", ""), write("far.jpg", "")
    path = write("lists/train.txt", f'"my pics\\é.jpg"\n\nfar.jpg\n{far}\n')
    assert read_list(path, tmp_path) == [near, far, far]


def test_missing_pictures_are_counted(write):
    write("a.jpg", "")
    path = write("train.txt", "a.jpg\n" + "gone.jpg\n" * 30 + "x" * 5000)
    with pytest.raises(DarknetError, match=r"(?s)31 of its 32 pictures.*train\.txt:2: gone\.jpg"):
        read_list(path)
    with pytest.raises(DarknetError, match="empty"):
        read_list(write("train.txt", "\n"))


def make_set(write, labels):
    for number, text in enumerate(labels):
        write(f"{number}.jpg", "")
        if text is not None:
            write(f"{number}.txt", text)
    return write("train.txt", "".join(f"{number}.jpg\n" for number in range(len(labels))))


def test_missing_label_files_get_one_warning_and_empty_ones_none(write):
    with pytest.warns(DarknetWarning, match=r"2\.txt: no such label file.*2 more") as caught:
        samples = read_dataset(make_set(write, [BOX, "", None, None, None]), 1)
    assert len(caught) == 1
    assert [len(sample.boxes) for sample in samples] == [1, 0, 0, 0, 0]


def test_a_set_without_any_box_is_refused(write):
    with pytest.raises(DarknetError, match="none of its 2 pictures has a box"):
        read_dataset(make_set(write, ["", None]), 1)


def test_all_faults_are_reported_together(write, tmp_path):
    path = make_set(write, ["7 .5 .5 .1 .1", BOX, f"{BOX}\n0 9 9 9 9", "\0"])
    (tmp_path / "1.jpg").unlink()
    with pytest.raises(DarknetError, match=r"(?s)1\.jpg.*0\.txt:1.*2\.txt:2.*3\.txt:1"):
        read_dataset(path, 1)


def test_the_blood_cell_set_has_its_published_counts(shared):
    with pytest.warns(DarknetWarning, match="zero width.*1 more"):
        samples = read_dataset(shared / "datasets/bccd/train.txt", 3)
    class_ids = np.concatenate([sample.boxes[:, 0] for sample in samples]).astype(int)
    assert np.bincount(class_ids).tolist() == [3350 - 2, 301, 292]
