import gc
import json
import random
import weakref
from ctypes import POINTER, byref, c_char_p, c_float, c_int, pointer

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.compat_nets import (
    CLASSIFIER,
    SHARED_MODELS,
    model_files,
    noise,
    region,
    two_heads,
    write_net,
)

import numba_darknet as nd
from numba_darknet.compat import darknet
from numba_darknet.compat.darknet import _networks

NAMES = ["cat", "dog", "žirafa"]


def write_data(folder, names=NAMES, key="names"):
    (folder / "net.names").write_text("\n".join(names), "utf-8")
    (data := folder / "net.data").write_text(f"classes={len(names)}\n{key}=net.names\n")
    return str(data)


def image_from(picture):
    image = darknet.make_image(picture.shape[1], picture.shape[0], 3)
    darknet.copy_image_from_bytes(image, picture.tobytes())
    return image


def in_pixels(detections, width=70, height=45):
    return [(d.confidence, *np.multiply(d.box, (width, height) * 2)) for d in detections]


@pytest.fixture
def tiny(tmp_path):
    cfg, weights = write_net(tmp_path, two_heads())
    return darknet.load_network(cfg, write_data(tmp_path), weights)[0], nd.load(cfg, weights)


@pytest.mark.parametrize("words", [two_heads(), region("softmax=1")], ids="yr")
def test_detect_image_lists_text_percentages_in_numeric_order(tmp_path, rng, words):
    (cfg, weights), picture = write_net(tmp_path, words), noise(rng)
    net, names, colours = darknet.load_network(cfg, write_data(tmp_path), weights, batch_size=2)
    assert (names, list(colours)) == (NAMES, NAMES)
    assert (darknet.network_width(net), darknet.network_height(net)) == (32, 24)

    found = darknet.detect_image(net, names, image_from(picture), thresh=0.05)
    expected = nd.load(cfg, weights, names=NAMES).detect(picture, thresh=0.05)[::-1]
    assert expected[0].confidence < 0.1 < expected[-1].confidence  # text would sort otherwise
    assert [name for name, _, _ in found] == [d.name for d in expected]
    assert all(text == str(round(float(text), 2)) for _, text, _ in found)
    rows = [(float(text) / 100, *box) for _, text, box in found]
    assert_allclose(rows, in_pixels(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("letter", [0, 1])
@pytest.mark.parametrize("counter", [pointer, byref])
def test_the_steps_of_the_c_interface_give_the_same_boxes(tiny, rng, letter, counter):
    (net, engine), picture, count = tiny, noise(rng), c_int(0)
    (darknet.predict_image_letterbox if letter else darknet.predict_image)(net, image_from(picture))
    dets = darknet.get_network_boxes(net, 70, 45, 0.3, 0.5, None, 0, counter(count), letter)
    assert all(dets[j].objectness > 0.3 and dets[j].classes == 3 for j in range(count.value))
    darknet.do_nms_sort(dets, count.value, 3, 0.45)
    darknet.free_detections(dets, count.value)
    gc.collect()
    rows = [
        (dets[j].prob[i], dets[j].bbox.x, dets[j].bbox.y, dets[j].bbox.w, dets[j].bbox.h)
        for j in range(count.value)
        for i in range(3)
        if dets[j].prob[i] > 0
    ]
    expected = in_pixels(engine.detect(picture, 0.3, letterbox=bool(letter)))
    assert len(expected) > 10
    assert_allclose(sorted(rows, reverse=True), expected, rtol=1e-4, atol=1e-3)
    assert [(p, *box) for _, p, box in darknet.remove_negatives(dets, NAMES, count.value)] == rows


def iou(a, b):
    sides = [
        min(a[i] + a[i + 2] / 2, b[i] + b[i + 2] / 2)
        - max(a[i] - a[i + 2] / 2, b[i] - b[i + 2] / 2)
        for i in (0, 1)
    ]
    shared = max(sides[0], 0) * max(sides[1], 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def test_suppression_by_objectness_crosses_classes(tiny, rng):
    def listed():
        return [
            (d.objectness, (d.bbox.x, d.bbox.y, d.bbox.w, d.bbox.h), d.prob[:3])
            for d in dets
            if d.objectness or any(d.prob[:3])
        ]

    darknet.predict_image(tiny[0], image_from(noise(rng)))
    dets = darknet.get_network_boxes(tiny[0], 1, 1, 0.3, 0.5, None, 1, None, 0)
    expected = []
    for candidate in sorted(listed(), reverse=True):
        if all(iou(candidate[1], kept[1]) <= 0.3 for kept in expected):
            expected.append(candidate)
    darknet.do_nms_obj(dets, len(dets), 3, 0.3)
    assert listed() == expected
    assert 1 < len(expected) < len(dets)


def test_a_batch_gives_what_its_pictures_give_alone(tiny, rng):
    def stacked(pictures):  # the array's only reference is the pointer's
        values = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255
        return darknet.IMAGE(32, 24, 3, values.ctypes.data_as(POINTER(c_float))), weakref.ref(
            values
        )

    (net, engine), pictures = tiny, [noise(rng, 24, 32) for _ in range(3)]
    images, array = stacked(pictures)
    gc.collect()
    assert array() is not None
    batch = darknet.network_predict_batch(net, images, 3, 70, 45, 0.3, 0.5, None, 0, 0)
    for index, picture in enumerate(pictures):
        found = darknet.remove_negatives(batch[index].dets, NAMES, batch[index].num)
        rows = [(score, *box) for _, score, box in found]
        expected = in_pixels(engine.detect(picture, 0.3, nms=0))
        assert_allclose(np.sort(rows, axis=0), np.sort(expected, axis=0), rtol=1e-4, atol=1e-3)
    darknet.free_batch_detections(batch, 3)
    with pytest.raises(nd.DarknetError, match="number of pictures"):
        darknet.network_predict_batch(net, images, 4, 70, 45, 0.3, 0.5, None, 0, 0)


def test_older_scripts_pass_bytes_and_get_fractions_best_first(tmp_path, rng):
    cfg, weights = write_net(tmp_path, two_heads())
    Image.fromarray(noise(rng)).save(path := tmp_path / "picture.png")
    net = darknet.load_net(cfg.encode(), weights.encode(), 0)
    meta = darknet.load_meta(write_data(tmp_path).encode())
    assert [meta.names[i].decode() for i in range(meta.classes)] == NAMES
    found = darknet.detect(net, meta, bytes(path), thresh=0.3)
    expected = nd.load(cfg, weights, names=NAMES).detect(path, 0.3)
    assert [name.decode() for name, _, _ in found] == [d.name for d in expected]
    assert_allclose([(p, *box) for _, p, box in found], in_pixels(expected), rtol=1e-4, atol=1e-3)


def test_a_classifiers_scores_are_read_through_the_pointer(tmp_path, rng):
    (cfg, weights), picture = write_net(tmp_path, CLASSIFIER), noise(rng, 24, 32)
    data = write_data(tmp_path, list("abcde"), key="labels")
    net, names, _ = darknet.load_network(cfg, data, weights)
    image = image_from(picture)
    expected = nd.load(cfg, weights).forward(picture.transpose(2, 0, 1)[None] / 255)[0][0]
    assert_allclose(darknet.predict_image(net, image)[:5], expected, atol=1e-5)
    assert_allclose(darknet.predict(net, image.data)[:5], expected, atol=1e-5)
    name, score = darknet.classify(net, darknet.load_meta(data), image)[0]
    assert (name.decode(), score) == (names[expected.argmax()], pytest.approx(expected.max(), 1e-4))
    with pytest.raises(nd.DarknetError, match="cannot detect"):
        darknet.detect_image(net, names, image)


def test_a_recurrent_network_takes_a_step_at_a_call_until_it_is_reset(tmp_path):
    cfg = tmp_path / "rnn.cfg"
    cfg.write_text("[net]\ninputs=4\ntime_steps=5\n[rnn]\noutput=4\nhidden=4\nactivation=leaky\n")
    net, x = darknet.load_net_custom(bytes(cfg), None, 0, 1), (c_float * 4)(1, 0, 0, 0)
    first, second = darknet.predict(net, x)[:4], darknet.predict(net, x)[:4]
    darknet.reset_rnn(net)
    assert darknet.predict(net, x)[:4] == first != second


def test_images_are_planar_fractions_behind_a_pointer(tmp_path, rng):
    def planes(image):
        return np.ctypeslib.as_array(image.data, (image.c, image.h, image.w))

    picture = noise(rng, 5, 9)
    expected = picture.transpose(2, 0, 1) / 255
    Image.fromarray(picture).save(path := tmp_path / "picture.png")
    image = darknet.load_image(bytes(path), 0, 0)
    assert_allclose(planes(image), expected, atol=1e-6)
    assert_allclose(planes(darknet.load_image(path, 5, 3)), expected[:, ::2, ::2], atol=1e-6)
    boxed = planes(boxed_image := darknet.letterbox_image(image, 9, 9))
    assert (boxed_image.w, boxed_image.h) == (9, 9)
    assert_allclose(boxed, np.pad(expected, ((0,), (2,), (0,)), constant_values=0.5), atol=1e-6)
    darknet.rgbgr_image(image)
    assert_allclose(planes(image), expected[::-1], atol=1e-6)
    darknet.copy_image_from_bytes(image, picture.ctypes.data_as(c_char_p))
    darknet.free_image(image)
    assert_allclose(planes(image), expected, atol=1e-6)


def test_mistakes_that_would_crash_darknet_are_named(tiny, tmp_path, rng):
    net, image = tiny[0], darknet.make_image(32, 24, 3)
    cfg, weights = tmp_path / "net.cfg", tmp_path / "net.weights"
    doubles = np.zeros((3, 24, 32)).ctypes.data_as(POINTER(c_float))
    for call, message in (
        (lambda: darknet.get_network_boxes(net, 1, 1, 0.5, 0.5, None, 0, None, 0), "predict_image"),
        (lambda: darknet.copy_image_from_bytes(image, noise(rng).tobytes()), "Resize the frame"),
        (lambda: darknet.detect_image(net, NAMES, noise(rng)), "not an IMAGE"),
        (lambda: darknet.detect_image(net, [*NAMES, "more"], image), "classes"),
        (lambda: darknet.predict_image(net, darknet.make_image(32, 24, 1)), "1 channels"),
        (lambda: darknet.predict_image(net, darknet.IMAGE(32, 24, 3)), "no values"),
        (lambda: darknet.predict_image(net, darknet.IMAGE(32, 24, 3, doubles)), "float64"),
        (lambda: darknet.load_image(b"missing.jpg", 0, 0), "no such file"),
        (lambda: darknet.load_network(cfg, write_data(tmp_path, ["one"]), weights), "classes=3"),
    ):
        with pytest.raises(nd.DarknetError, match=message):
            call()


def test_a_freed_network_gives_its_memory_back(tiny):
    net, engine = tiny[0], weakref.ref(tiny[0].engine)
    darknet.free_network_ptr(net)
    assert engine() is None
    with pytest.raises(nd.DarknetError, match="freed"):
        darknet.predict_image(net, darknet.make_image(32, 24, 3))


def test_choosing_a_gpu_where_there_is_none_warns(tiny, monkeypatch):
    if tiny[1].engine.target.name != "cpu":
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(_networks, "_device", "auto")
    with pytest.warns(nd.DarknetWarning, match="no usable GPU"):
        darknet.set_gpu(0)


def test_printed_coordinates_are_the_corner(capsys):
    detections = [("dog", "98.5", (50.0, 40.0, 20.0, 10.0))]
    darknet.print_detections(detections)
    darknet.print_detections(detections, coordinates=True)
    assert capsys.readouterr().out == (
        "\nObjects:\ndog: 98.5%\n"
        "\nObjects:\ndog: 98.5%    (left_x: 40   top_y:  35   width:   20   height:  10)\n"
    )
    assert darknet.bbox2points((50.2, 40.0, 21.0, 9.2)) == (40, 35, 61, 45)


def test_boxes_are_drawn_in_place_in_the_given_colours():
    picture, colours = np.zeros((100, 120, 3), np.uint8), {"dog": (1, 2, 250)}
    assert darknet.draw_boxes([("dog", "98.5", (60, 60, 40, 20))], picture, colours) is picture
    outline = np.zeros((50, 120), bool)
    outline[[0, 20], 40:81] = outline[:21, [40, 80]] = True
    assert_array_equal(picture[50:], outline[..., None] * colours["dog"])
    assert picture[30:50, 40:].any()  # the label
    picture[...] = 0
    outside = [(-50, -50, 10, 10), (500, 50, 10, 10), (50, 500, 10, 10)]
    assert not darknet.draw_boxes([("dog", 1, box) for box in outside], picture, colours).any()


def test_a_seed_fixes_the_colours():
    random.seed(3)
    colours = darknet.class_colors(NAMES)
    random.seed(3)
    assert darknet.class_colors(NAMES) == colours
    assert len(set(colours.values())) == 3


@pytest.mark.parametrize("name", SHARED_MODELS)
def test_trained_models_find_what_c_darknet_finds(shared, tmp_path, name):
    cfg, weights, names = model_files(shared, name)
    (data := tmp_path / "model.data").write_text(f"names={names}\n")
    net, names, _ = darknet.load_network(cfg, data, weights)
    for file, lists in json.loads((shared / "models/expected.json").read_text())[name].items():
        image = darknet.load_image(shared / "images" / file, 0, 0)
        # Without suppression, as the reference has the cfg's kind and darknet.py plain IoU.
        found = darknet.detect_image(net, names, image, thresh=0.24, nms=0)
        for wanted in lists["stretch"]:
            row = wanted["confidence"], *wanted["box"]
            assert any(
                np.allclose([float(p) / 100, *np.divide(box, (image.w, image.h) * 2)], row, 0, 1e-3)
                for label, p, box in found
                if label == wanted["name"]
            )


def test_every_name_of_darknet_py_is_there():
    defined = """
        BOX DETECTION DETECTIONPtr DETNUMPAIR DETNUMPAIRPtr FloatPtr IMAGE IntPtr METADATA
        bbox2points class_colors copy_image_from_bytes cwd decode_detection detect_image do_nms_obj
        do_nms_sort draw_boxes free_batch_detections free_detections free_image free_network_ptr
        free_ptrs get_network_boxes init_cpu letterbox_image lib load_image load_meta load_net
        load_net_custom load_network make_image make_network_boxes network_height network_predict
        network_predict_batch network_width non_max_suppression_fast predict predict_image
        predict_image_letterbox print_detections remove_negatives remove_negatives_faster reset_rnn
        rgbgr_image set_gpu
    """
    assert set(defined.split()) <= set(darknet.__all__)


def test_a_script_may_call_the_library_by_its_c_names(tiny, rng):
    (net, own), picture, count = tiny, noise(rng), pointer(c_int(0))
    darknet.lib.init_cpu()
    assert darknet.lib.network_width(net) == 32
    assert len(darknet.make_network_boxes(net)) == 0
    darknet.lib.network_predict_image(net, darknet.array_to_image(picture)[0])
    dets = darknet.lib.get_network_boxes(net, 70, 45, 0.05, 0.5, None, 0, count, 0)
    blank = darknet.make_network_boxes(net, 0.05)
    assert [(one.classes, one.prob[2], one.track_id) for one in blank] == [(3, 0, 0)] * count[0]

    darknet.lib.do_nms_sort(dets, count[0], 3, 0.45)
    best = {}
    for one in own.detect(picture, thresh=0.05):
        best.setdefault(one.box, one)
    found = darknet.remove_negatives_faster(dets, NAMES, count[0])
    found.sort(key=lambda one: -one[1])
    assert [name for name, _, _ in found] == [NAMES[one.class_id] for one in best.values()]
    assert_allclose([(p, *box) for _, p, box in found], in_pixels(best.values()), 1e-4, 1e-4)


@pytest.mark.parametrize(("share", "kept"), [(0, "da"), (0.3, "dac"), (0.5, "dab"), (1, "dabc")])
def test_fast_suppression_keeps_the_lower_box_unless_it_covers_too_much(share, kept):
    # With both edges each box has 10 x 10 pixels. a covers 50 of b and 10 of c; b covers 60 of c.
    centres = {"b": (20, 15), "d": (90, 90), "a": (20, 20), "c": (20, 11)}
    listed = [(name, "50.0", (*centre, 9, 9)) for name, centre in centres.items()]
    assert "".join(one[0] for one in darknet.non_max_suppression_fast(listed, share)) == kept
    assert darknet.non_max_suppression_fast([], share) == []


def test_the_helpers_of_pjreddies_version():
    assert darknet.c_array(c_float, [1, 2.5])[:] == [1, 2.5]
    assert {darknet.sample([0, 3, 0, 3]) for _ in range(99)} == {1, 3}
