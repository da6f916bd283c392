import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from support import labelled
from support.labelled import write, write_picture, write_set

from numba_darknet.errors import DarknetError, DarknetWarning
from numba_darknet.formats.coco import read_coco
from numba_darknet.formats.pictures import picture_size, read_picture
from numba_darknet.project.importers import import_pictures
from numba_darknet.project.source import Choices
from numba_darknet.project.split import split_pictures


def read(path="set", names=None, skip=False):
    return import_pictures(Path(path).absolute(), None, Choices(names, skip))


def split(share=None, seed=0):
    _, source, collection = read()
    result = split_pictures(collection.pictures, source, share, seed)
    return [[int(one.picture.stem) for one in part] for part in (result.train, result.valid)]


@pytest.mark.parametrize("format", ["darknet", "voc", "coco", "ultralytics"])
def test_every_format_is_recognised_and_gives_the_same_boxes(format):
    write_set("set", format)
    found, _, collection = read()
    assert (found, collection.names, len(collection.pictures)) == (format, labelled.NAMES, 10)
    for one in collection.pictures:
        assert_allclose(one.boxes, labelled.relative_boxes(int(one.picture.stem)), atol=1e-6)


def test_the_folder_of_xml_files_finds_the_pictures_beside_it():
    write_set("set", "voc")
    assert len(read("set/annotations")[2].pictures) == 10


def test_names_set_the_order_of_named_classes():
    write_set("set", "voc")
    assert read(names=["dog", "no", "cat"])[2].pictures[0].boxes[:, 0].tolist() == [2, 1]
    with pytest.raises(DarknetError, match="'no' is not in --names"):
        read(names=["cat"])


def test_all_faults_in_xml_files_come_together_with_their_lines():
    write_set("set", "voc")
    write("set/annotations/1.xml", "<annotation>\n<object>\n</annotation>")
    write("set/annotations/2.xml", labelled.voc_text(2, "<object><name>cat</name></object>"))
    write("set/annotations/3.xml", labelled.voc_text(3).replace("<xmax>71", "<xmax>9"))
    write("set/annotations/4.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation/>')
    Path("set/images/5.png").unlink()
    with pytest.raises(DarknetError) as caught:
        read()
    for part in ("1.xml:3: this is not well", "2.xml:4: this <object>", "3.xml:3: the box has a"):
        assert part in str(caught.value)
    assert "4.xml:1: XML entities" in str(caught.value)
    assert "5.xml: its picture" in str(caught.value)


def test_unreadable_pictures_are_an_error_unless_skipped():
    write_set("set", "darknet")
    Path("set/images/3.png").write_bytes(b"")
    with pytest.raises(DarknetError, match=r"(?s)3\.png.*--skip-unreadable"):
        read()
    with pytest.warns(DarknetWarning, match="1 pictures are skipped"):
        assert len(read(skip=True)[2].pictures) == 9


def test_coco_crowds_are_set_apart_and_unused_categories_dropped():
    write_set("set", "coco")
    content = labelled.coco_content(range(10))
    content["categories"].append({"id": 0, "name": "animals"})
    content["annotations"][0]["iscrowd"] = 1
    write("set/labels.json", json.dumps(content))
    with pytest.warns(DarknetWarning, match="'animals'"):
        collection = read()[2]
    assert collection.names == labelled.NAMES
    first = collection.pictures[0]
    assert (first.boxes[:, 0].tolist(), first.crowds[:, 0].tolist()) == ([1], [0])


def test_coco_files_take_the_pictures_of_their_own_part_when_names_repeat():
    for part, indices in ("train2017", range(3)), ("val2017", range(2)):
        write(f"set/annotations/instances_{part}.json", json.dumps(labelled.coco_content(indices)))
        for index in indices:
            write_picture(Path(f"set/{part}/{index}.png"))
    assert split() == [[0, 1, 2], [0, 1]]


def test_a_roboflow_export_keeps_its_parts_and_polygons_become_boxes():
    write("set/data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
          "nc: 2\nnames:\n  0: cat\n  1: no")  # fmt: skip
    for index, part in enumerate(["train", "valid"]):
        write_picture(Path(f"set/{part}/images/{index}.png"))
        write(f"set/{part}/labels/{index}.txt", "1 .1 .2 .5 .3 .2 .8")
    one = read("set/data.yaml")[2].pictures[0]
    assert_allclose(one.boxes, [[1, 0.3, 0.5, 0.4, 0.6]], atol=1e-6)
    assert one.converted
    assert split() == [[0], [1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: images\nnames: [a", "not valid YAML"),
        ("train: images\nnc: 3\nnames: [a, b]", "nc is 3"),
        ("train: images\nnames: {1: a, 2: b}", "from 0"),
        ("train: gone\nnames: [a, b]", "no pictures are at 'gone'"),
        ("train: images\nnames: [a]", r"0\.txt:2: class 1"),
        ("a: &a [x, x]\nb: &b [*a, *a]\ntrain: [*b, *b]", "train holds a nested list"),
        ('train: images\nnames: ["\\U00110000"]', "not valid YAML"),
        ('train: images\nnames: [a, "\\ud800"]', "no text file can"),
        ('train: "~\\0"\nnames: [a, b]', "no pictures are at"),
        pytest.param("train: images\nnc: " + "9" * 5000, "over the limit", id="digits"),
    ],
)
def test_a_bad_yaml_is_explained(text, message):
    write_set("set", "ultralytics")
    write("set/data.yaml", text)
    with pytest.raises(DarknetError, match=message):
        read()


@pytest.mark.parametrize("width", [10**400, float("inf"), float("nan")], ids=["huge", "inf", "nan"])
def test_a_stated_size_that_no_picture_has_gives_way_to_the_real_one(width):
    content = labelled.coco_content([0])
    content["images"][0] |= {"width": width, "height": 40}
    write(write_set("set", "coco", count=1) / "labels.json", json.dumps(content))
    assert_allclose(read()[2].pictures[0].boxes, labelled.relative_boxes(0), atol=1e-6)


def test_a_folder_without_labels_is_refused():
    write_picture(Path("set/a.png"))
    with pytest.raises(DarknetError, match="1 pictures are here, but no labels"):
        read()


def test_the_random_split_depends_on_the_seed_alone():
    write_set("set", "darknet")
    train, valid = split()
    assert (len(valid), sorted(train + valid)) == (2, list(range(10)))
    assert split() == [train, valid] != split(seed=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_both_trains_and_validates(seed):
    write_set("set", "darknet")
    for index in range(2, 10):
        write(f"set/labels/{index}.txt", "0 .5 .5 .1 .1")
    assert [len({0, 1} & set(part)) for part in split(seed=seed)] == [1, 1]


@pytest.mark.parametrize("seed", range(3))
def test_the_only_picture_of_a_class_trains_although_it_shows_a_common_class_too(seed):
    write_set("set", "darknet")
    for index in range(1, 10):
        write(f"set/labels/{index}.txt", "0 .5 .5 .1 .1")
    write("set/labels/0.txt", "0 .5 .5 .1 .1\n1 .2 .2 .1 .1")
    assert split(share=0.9, seed=seed)[0] == [0]


def test_the_data_s_own_lists_count_unless_a_share_is_given():
    write_set("set", "voc")
    for name, text in ("train", "0\n1\n2\n3\n4\n5"), ("val", "6\n7\n8"), ("test", "9"):
        write(f"set/ImageSets/Main/{name}.txt", text)
    assert split() == [[0, 1, 2, 3, 4, 5], [6, 7, 8]]
    assert [len(part) for part in split(share=0.5)] == [5, 5]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_a_picture_s_size_is_that_of_its_upright_pixels(suffix):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (8, 4)).save(path := Path(f"a.{suffix}"), exif=exif)
    assert picture_size(path) == read_picture(path).shape[1::-1] == (4, 8)


JSON = st.recursive(
    st.none() | st.integers(0, 2) | st.floats() | st.text(max_size=2), st.lists, max_leaves=5
)
KEYS = ["id", "name", "file_name", "width", "height", "image_id", "category_id", "bbox"]
ENTRIES = st.lists(st.dictionaries(st.sampled_from(KEYS), JSON) | JSON, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.fixed_dictionaries(dict.fromkeys(["images", "categories", "annotations"], ENTRIES)))
def test_every_coco_annotation_is_read_or_reported(content):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "a.json"), json.dumps(content))
        file = read_coco(path, faults := [])
    reported = sum("annotations[" in str(fault) for fault in faults)
    assert reported + sum(len(i.boxes) for i in file.images) == len(content["annotations"])
