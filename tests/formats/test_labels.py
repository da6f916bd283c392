import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from numba_darknet.errors import DarknetError, DarknetWarning
from numba_darknet.formats.labels import label_path, read_labels

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("picture", "labels"),
    [
        ("images/a.b.JPG", "images/a.b.txt"),
        ("images/train/a.webp", "labels/train/a.txt"),
        ("VOC/JPEGImages/a.jpg", "VOC/labels/a.txt"),
        ("images/set/images/a.png", "images/set/labels/a.txt"),
    ],
)
def test_labels_lie_beside_the_picture_or_in_a_mirror(write, picture, labels):
    expected = write(labels, "")
    assert label_path(write(picture, "")) == expected


def test_of_two_label_files_darknets_is_taken(write):
    for folder in ("images", "JPEGImages", "labels"):
        root = write(f"{folder}/a.txt", "").parents[1]
    assert label_path(root / "images/a.jpg") == root / "images/a.txt"
    assert label_path(root / "JPEGImages/a.jpg") == root / "labels/a.txt"


CENTRE, SIDE = st.floats(0.25, 0.75), st.floats(1e-6, 0.5)


@settings(derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, 2), CENTRE, CENTRE, SIDE, SIDE), max_size=5),
    gap=st.sampled_from([" ", "\t", "   "]),
    end=st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_any_good_boxes_are_read_back(tmp_path_factory, rows, gap, end):
    path = tmp_path_factory.getbasetemp() / "boxes.txt"
    path.write_bytes(end.join(gap.join(map(repr, row)) for row in rows).encode())
    assert_array_equal(read_labels(path, 3), np.float32(rows).reshape(-1, 5), strict=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0,0.5,0.5,0.1,0.1", "commas or semicolons between"),
        ("0, 0.5, 0.5, 0.1, 0.1", "commas or semicolons between"),
        ("0 0,5 0,5 0,1 0,1", "decimal commas"),
        ("cat 0.5 0.5 0.1 0.1", "name 'cat'"),
        ("0 0.5 0.5 0.1 0.1 0.9", "confidence"),
        ("0 .1 .1 .2 .1 .2 .2", "polygon"),
        ("0 0.5 0.5 0.1", "4 fields"),
        ("3 0.5 0.5 0.1 0.1", "count from 1"),
        ("-1 0.5 0.5 0.1 0.1", "class -1 is outside"),
        ("0.5 0.5 0.1 0.1 1", "not a whole number"),
        ("0 120 80 30 30", "pixel"),
        ("0 nan 0.5 0.1 0.1", "'nan'"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 1.3 0.5 0.1 0.1", "outside the picture"),
        ("<annotation>", "XML"),
    ],
)
def test_a_bad_line_is_named(write, line, message):
    with pytest.raises(DarknetError, match=rf"(?s)a\.txt:2: .*{message}"):
        read_labels(write("a.txt", f"0 .5 .5 .1 .1\n{line}"), 3)


def test_a_box_over_the_edge_is_clipped(write):
    with pytest.warns(DarknetWarning, match="clipped"):
        boxes = read_labels(write("a.txt", "1 0.95 0.5 0.2 0.2"), 3)
    assert_allclose(boxes, [[1, 0.925, 0.5, 0.15, 0.2]], atol=1e-6)


def test_rounding_over_the_edge_is_no_cause_for_a_warning(write):
    assert len(read_labels(write("a.txt", "1.0 0.833334 0.5 0.333334 1"), 3)) == 1


def test_an_empty_box_is_skipped(write):
    with pytest.warns(DarknetWarning, match="zero width"):
        assert read_labels(write("a.txt", "1 0.5 0.5 0 0.2"), 3).shape == (0, 5)
