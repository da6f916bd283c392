import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import numba_darknet as nd
from numba_darknet.plots.drawing import class_colour, draw_detections
from numba_darknet.postprocess.results import Detection

GREY = np.full((300, 400, 3), 128, np.uint8)


def drawn(*detections, picture=GREY):
    return np.asarray(draw_detections(picture, detections))


def found(xyxy, name="cat", class_id=0):
    return Detection(class_id, name, 0.9, (0, 0, 0, 0), xyxy)


def ink(pixels):
    """How many pixels are dark: the text of a label on a bright colour."""
    return (pixels.max(axis=2) < 100).sum()


def test_a_box_is_outlined_in_its_classs_colour_on_a_copy():
    pixels = drawn(found((100, 100, 200, 250)))
    for y, x in [(180, 100), (180, 199), (249, 150), (100, 190)]:
        assert tuple(pixels[y, x]) == class_colour(0)
    assert (pixels[110:245, 105:195] == 128).all()
    assert (GREY == 128).all()


@pytest.mark.parametrize(
    "xyxy", [(-50, -50, 30, 30), (390, 0, 450, 300), (-np.inf, 0, np.inf, 300)]
)
def test_a_label_at_the_edge_is_whole(xyxy):
    assert ink(drawn(found(xyxy))) == ink(drawn(found((100, 100, 200, 200)))) > 0


def test_labels_of_one_box_do_not_cover_each_other():
    box = (100, 100, 200, 200)
    assert ink(drawn(*[found(box)] * 4)) == 4 * ink(drawn(found(box)))


def test_hidden_classes_and_boxes_outside_are_not_drawn():
    unseen = found((9, 9, 99, 99), "dont_show_cat"), found((500, 9, 600, 99)), found((np.nan,) * 4)
    assert_array_equal(drawn(*unseen), GREY)


@pytest.mark.parametrize("name", ["bär", "猫", "x" * 500])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (300, 400)])
def test_any_name_is_drawn_on_any_picture(name, shape):
    pixels = drawn(found((0, 0, 50, 50), name), picture=np.full((*shape, 3), 128, np.uint8))
    assert pixels.shape[:2] == shape
    assert (pixels != 128).any()


def test_draw_returns_the_kind_of_picture_that_it_was_given(tmp_path):
    cat, image = found((100, 100, 200, 250)), Image.fromarray(GREY)
    image.save(tmp_path / "grey.png")
    pixels = nd.draw(GREY, [cat])
    assert isinstance(pixels, np.ndarray)
    assert tuple(pixels[180, 100]) == class_colour(0)
    for picture in image, image.convert("L"), tmp_path / "grey.png":
        result = nd.draw(picture, iter([cat]))
        assert isinstance(result, Image.Image)
        assert_array_equal(result, pixels)
    assert_array_equal(image, GREY)
    assert 0 < ink(nd.draw(GREY, [cat], confidences=False)) < ink(pixels)


@pytest.mark.parametrize("wrong", [[[found((0, 0, 9, 9))]], found((0, 0, 9, 9)), None])
def test_draw_explains_what_is_no_list_of_detections(wrong):
    with pytest.raises(nd.DarknetError, match="this one picture"):
        nd.draw(GREY, wrong)


def test_labels_leave_a_crowd_in_sight():
    picture = np.full((600, 800, 3), 128, np.uint8)
    corners = [(x, y) for x in range(0, 780, 33) for y in range(0, 580, 33)]
    pixels = drawn(*(found((x, y, x + 30, y + 30), "person") for x, y in corners), picture=picture)
    in_sight = [(pixels[y + 1 : y + 29, x + 1 : x + 29] == 128).mean() for x, y in corners]
    assert np.percentile(in_sight, 2) > 0.7  # the legend may lie on a few
    assert ink(pixels) > 0


def test_an_id_a_trail_and_the_line_are_drawn():
    cat = Detection(0, "cat", 0.9, (0, 0, 0, 0), (100, 100, 200, 250), track_id=7)
    assert ink(drawn(cat)) > ink(drawn(found(cat.xyxy)))
    trails = {7: [(20, 175), (150, 175)], 8: [(20, 20), (90, 20)]}
    pixels = nd.draw(GREY, [cat], trails=trails, line=(300, 0, 300, 300))
    assert tuple(pixels[175, 50]) == class_colour(0)
    assert tuple(pixels[20, 50]) == (128, 128, 128)
    assert tuple(pixels[150, 300]) == (255, 255, 255)
