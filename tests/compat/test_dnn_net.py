from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.compat_nets import (
    CLASSIFIER,
    CONNECTED,
    SHARED_MODELS,
    conv,
    model_files,
    noise,
    region,
    two_heads,
    write_net,
)

import numba_darknet as nd
from numba_darknet.compat import dnn
from numba_darknet.compat.dnn import _choices
from numba_darknet.targets.choice import open_target

BRANCHES = (
    f"{conv(8, 'mish')}[route] layers=-1 groups=2 group_id=1 {conv(8, 'swish')}"
    "[shortcut] from=0 activation=leaky [avgpool] [scale_channels] from=-2 "
    f"{conv(8, 'logistic')}[sam] from=-2 [route] layers=2 {conv(8, 'relu', norm=0)}"
)


def blob(rng, batch=1, width=32, height=24):
    return rng.random((batch, 3, height, width), np.float32)


def outputs(net, x, names=None):
    net.setInput(x)
    return net.forward(net.getUnconnectedOutLayersNames() if names is None else names)


def assert_same(ours, theirs, atol=1e-4):
    assert type(ours) is type(theirs)
    for mine, expected in zip(ours, theirs, strict=True):
        assert_allclose(mine, expected, rtol=1e-4, atol=atol, strict=True)


def both(folder, words):
    files = write_net(folder, words)
    return dnn.readNetFromDarknet(*files), cv2.dnn.readNetFromDarknet(*files)


@pytest.mark.parametrize(
    "words", [two_heads(), region("softmax=1"), CLASSIFIER, CONNECTED, BRANCHES], ids=range(5)
)
def test_every_layer_has_opencvs_name_type_shape_and_values(tmp_path, rng, words):
    ours, theirs = both(tmp_path, words)
    names = theirs.getLayerNames()
    assert ours.getLayerNames() == names
    assert ours.getLayerTypes() == theirs.getLayerTypes()
    assert ours.getUnconnectedOutLayersNames() == theirs.getUnconnectedOutLayersNames()
    assert_array_equal(
        ours.getUnconnectedOutLayers(), theirs.getUnconnectedOutLayers(), strict=True
    )
    x = blob(rng, batch=1 if words is BRANCHES else 2)  # OpenCV scales only one picture's channels
    for name, output in zip(names, outputs(ours, x, names), strict=True):
        assert ours.getLayerId(name) == theirs.getLayerId(name)
        assert ours.getLayer(ours.getLayerId(name)).type == theirs.getLayer(name).type
        # One at a time and afresh, as OpenCV lets later layers overwrite what it hands out.
        fresh = cv2.dnn.readNet(str(tmp_path / "net.cfg"), str(tmp_path / "net.weights"))
        fresh.enableFusion(False)
        assert_same([output], [outputs(fresh, x, name)])
    assert_same([ours.forward()], [outputs(theirs, x, "")])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "words",
    [
        two_heads(),
        two_heads("scale_x_y=1.2 nms_kind=greedynms beta_nms=0.6"),
        two_heads("new_coords=1 scale_x_y=2", "logistic"),
        two_heads("thresh=0.05"),
        two_heads("nms_threshold=0.3"),
        region("softmax=1"),
        region("softmax=1 thresh=0.3"),
        region("softmax=1 classfix=-1"),
    ],
    ids=range(8),
)
def test_rows_are_opencvs_at_any_size_and_batch(tmp_path, rng, words):
    ours, theirs = both(tmp_path, words)
    for sizes in (1, 32, 24), (3, 32, 24), (1, 16, 40), (2, 48, 48), (1, 32, 24):
        x = blob(rng, *sizes)
        expected = outputs(theirs, x)
        assert_same(outputs(ours, x), expected)
    confidences = expected[-1][:, 5:]
    assert confidences.any()
    assert not confidences.all()


@pytest.mark.parametrize("name", SHARED_MODELS)
def test_trained_models_give_opencvs_rows(shared, name):
    files = model_files(shared, name)[:2]
    ours, theirs = dnn.readNetFromDarknet(*files), cv2.dnn.readNetFromDarknet(*files)
    assert ours.getLayerNames() == theirs.getLayerNames()
    for path in sorted((shared / "images").glob("*.jpg")):
        for size in (320, 320), (416, 256):
            x = dnn.blobFromImage(cv2.imread(str(path)), 1 / 255, size, swapRB=True)
            assert_same(outputs(ours, x), outputs(theirs, x), atol=5e-4)


@pytest.mark.parametrize(
    "words",
    [
        f"{conv(24, 'linear', 3, 4)}[Gaussian_yolo] classes=3 num=2 anchors=3,4,9,7",
        region("softmax=0 thresh=0.2"),
        f"{conv(8, 'relu6', 3, 4)}[connected] output=52 activation=logistic "
        "[detection] classes=3 num=2 side=2 coords=4 sqrt=1",
    ],
    ids=["gaussian", "region without softmax", "yolov1"],
)
def test_heads_that_opencv_refuses_give_darknets_detections(tmp_path, rng, words):
    files, picture = write_net(tmp_path, words), noise(rng, 24, 32)
    (rows,) = dnn.DetectionModel(*files).setInputScale(1 / 255).predict(picture)
    row, class_id = np.nonzero(rows[:, 5:] > 0.2)
    found = np.column_stack([rows[row, 5 + class_id], class_id, rows[row, :4]])
    expected = nd.load(*files, device="cpu").detect(picture, thresh=0.2, nms=0)
    assert expected
    assert_allclose(
        found[np.argsort(-found[:, 0])],
        [(d.confidence, d.class_id, *d.box) for d in expected],
        rtol=1e-3,
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "words",
    [
        "[convolutional] filters=8 size=1",
        f"{conv(8)}{conv(8)}{conv(8)}[shortcut] from=0,1",
        f"{conv(8)}{conv(8)}{conv(8)}[route] layers=0,2 groups=2 group_id=1",
        f"{conv(8)}[softmax]",
        f"{conv(8)}[connected] output=8 activation=linear batch_normalize=1",
    ],
    ids=["no activation", "shortcut of three", "route of groups", "softmax of a map", "connected"],
)
def test_networks_that_opencv_misreads_give_darknets_numbers(tmp_path, rng, words):
    (ours, theirs), x = both(tmp_path, words), blob(rng)
    (expected,) = nd.load(tmp_path / "net.cfg", tmp_path / "net.weights", device="cpu").forward(x)
    assert_allclose(outputs(ours, x, "").ravel(), expected.ravel(), rtol=1e-3, atol=1e-4)
    wrong = outputs(theirs, x, "").ravel()
    assert wrong.size != expected.size or not np.allclose(wrong, expected.ravel(), atol=1e-2)


def test_files_come_in_either_order_or_as_bytes(tmp_path, rng):
    cfg, weights = write_net(tmp_path, two_heads())
    text, values, x = Path(cfg).read_bytes(), np.fromfile(weights, np.uint8), blob(rng)
    expected = outputs(cv2.dnn.readNet(weights, cfg), x)
    (backup := tmp_path / "net.backup").write_bytes(values.tobytes())
    for net in (
        dnn.readNet(weights, cfg),
        dnn.readNet(Path(cfg), Path(weights)),
        dnn.readNet(model=weights, config=cfg, framework="Darknet"),
        dnn.readNet(cfg, backup),
        dnn.readNet("darknet", values, text),
        dnn.readNet(framework="darknet", bufferModel=values, bufferConfig=text),
        dnn.readNetFromDarknet(cfgFile=cfg, darknetModel=weights),
        dnn.readNetFromDarknet(text, bytearray(values)),
        dnn.readNetFromDarknet(bufferCfg=np.frombuffer(text, np.uint8), bufferModel=values),
    ):
        assert_same(outputs(net, x), expected)


def test_set_input_scales_and_keeps_a_copy(tmp_path, rng):
    nets, x = both(tmp_path, CLASSIFIER), (255 * blob(rng)).astype(np.uint8)
    for net in nets:
        net.setInput(x, "data", scalefactor=1 / 255, mean=(10, 20, 30))
    assert_same(*([net.forward()] for net in nets))
    x = blob(rng)
    for net in nets:
        net.setInput(x)
    x[...] = 0
    assert_same(*([net.forward()] for net in nets))


def test_outputs_are_the_callers_to_keep(tmp_path, rng):
    net, _ = both(tmp_path, two_heads())
    first = outputs(net, blob(rng))
    copies = tuple(rows.copy() for rows in first)
    outputs(net, blob(rng))
    assert_same(first, copies, atol=0)


def test_the_profile_is_in_opencvs_ticks(tmp_path, rng):
    net, _ = both(tmp_path, two_heads())
    start = cv2.getTickCount()
    outputs(net, blob(rng))
    elapsed = cv2.getTickCount() - start
    ticks, timings = net.getPerfProfile()
    assert 0 < ticks <= elapsed
    assert timings.shape == (len(net.getLayerNames()),)
    assert timings.sum() == ticks
    assert net.getLayer(0).outputNameToIndex("im_info") == -1


def test_the_constants_are_opencvs():
    names = [name for name in dir(cv2.dnn) if name.startswith(("DNN_BACKEND", "DNN_TARGET"))]
    assert {n: getattr(dnn, n) for n in names} == {n: getattr(cv2.dnn, n) for n in names}


def test_cuda_without_a_gpu_is_an_error_and_opencl_a_warning(tmp_path):
    if open_target("auto", None, "fp32", None).name != "cpu":
        pytest.skip("needs a machine without a GPU")
    net, _ = both(tmp_path, CLASSIFIER)
    with pytest.raises(nd.DarknetError, match="device"):
        net.setPreferableBackend(dnn.DNN_BACKEND_CUDA)
    for target in dnn.DNN_TARGET_CUDA, dnn.DNN_TARGET_CUDA_FP16:
        with pytest.raises(nd.DarknetError, match="device"):
            net.setPreferableTarget(target)
    with pytest.raises(nd.DarknetError, match="target 3 is not supported"):
        net.setPreferableTarget(dnn.DNN_TARGET_MYRIAD)
    with pytest.warns(nd.DarknetWarning, match="OpenCL"):
        net.setPreferableTarget(dnn.DNN_TARGET_OPENCL)


@pytest.mark.slow
def test_the_cuda_target_runs_the_cuda_kernels(tmp_path, rng, monkeypatch):
    monkeypatch.setitem(_choices._DEVICES, dnn.DNN_TARGET_CUDA, ("cuda-sim", "fp32"))
    (ours, theirs), x = both(tmp_path, two_heads()), blob(rng, batch=2, width=8, height=8)
    outputs(ours, x)
    ours.setPreferableTarget(dnn.DNN_TARGET_CUDA)
    ours.setPreferableBackend(dnn.DNN_BACKEND_CUDA)
    assert_same(outputs(ours, x), outputs(theirs, x))
    assert ours._runner._target.name == "cuda-sim"


@pytest.mark.parametrize(
    ("words", "shape", "message"),
    [
        (two_heads(), (1, 1, 24, 32), "1 channels"),
        (two_heads(), (24, 32, 3), "N, C, H, W"),
        (two_heads(), (1, 3, 26, 26), "nearest that work"),
        (CONNECTED, (1, 3, 48, 48), "Make the blob 32 x 24"),
    ],
    ids=range(4),
)
def test_a_blob_that_does_not_fit_is_named(tmp_path, words, shape, message):
    net, _ = both(tmp_path, words)
    with pytest.raises(nd.DarknetError, match=message):
        outputs(net, np.zeros(shape, np.float32))


def test_mistakes_in_a_script_are_named(tmp_path, rng):
    cfg, weights = write_net(tmp_path, two_heads())
    for call, message in (
        (lambda: dnn.readNet(cfg, weights).forward(), "setInput"),
        (lambda: outputs(dnn.readNet(cfg, weights), blob(rng), "yolo_82"), "are yolo_6, yolo_11"),
        (lambda: outputs(dnn.readNet(cfg), blob(rng)), "without weights"),
        (lambda: dnn.readNet("yolov8.onnx"), "not Darknet's"),
        (lambda: dnn.readNetFromDarknet(weights, cfg), "net.weights"),
        (lambda: dnn.readNetFromDarknet(b"[net]\n[convolutional\n"), "^bufferCfg:2"),
        (lambda: dnn.readNetFromDarknet(cfg, bytes(100)), "^bufferModel: too short"),
    ):
        with pytest.raises(nd.DarknetError, match=message):
            call()


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("words", [two_heads("nms_threshold=0.1"), region("softmax=1")], ids="yr")
def test_a_detection_model_finds_what_opencvs_finds(tmp_path, rng, words, across):
    cfg, weights = write_net(tmp_path, words)
    models = dnn.dnn_DetectionModel(dnn.readNet(weights, cfg)), cv2.dnn_DetectionModel(cfg, weights)
    picture = noise(rng)
    for model in models:
        model.setInputParams(size=(32, 32), scale=1 / 255, swapRB=True)
        assert model.setNmsAcrossClasses(across).getNmsAcrossClasses() is across
    for thresholds in (), (0.3,), (0.25, 0.4), (0, 0.2), (0, 0):
        ours, theirs = (model.detect(picture, *thresholds) for model in models)
        assert len(theirs[0])
        assert_same(ours, theirs)
    assert models[0].detect(picture, confThreshold=1.5, nmsThreshold=0.4) == ((), (), ())


def test_the_single_setters_prepare_a_picture_as_opencvs_do(tmp_path, rng):
    files, picture = write_net(tmp_path, CLASSIFIER), noise(rng)
    models = dnn.ClassificationModel(*files), cv2.dnn.ClassificationModel(*files)
    for change in (
        lambda m: m.setInputSize(40, 32).setInputScale(1 / 255).setInputSwapRB(True),
        lambda m: m.setInputSize((16, 16)).setInputCrop(True).setInputMean((90, 10, 50)),
        lambda m: m.setInputSize(width=20, height=12).setInputScale((0.01, 0.02, 0.005)),
        lambda m: m.setEnableSoftmaxPostProcessing(True),
    ):
        for model in models:
            change(model)
        assert_same(*(model.predict(picture) for model in models))
        assert models[0].classify(picture) == pytest.approx(models[1].classify(picture), abs=1e-4)


def test_threads_can_share_a_detection_model(tmp_path, rng):
    model = dnn.DetectionModel(*write_net(tmp_path, two_heads())).setInputScale(1 / 255)
    pictures = [noise(rng) for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, pictures))
    for picture, found in zip(pictures, together, strict=True):
        assert_same(found, model.predict(picture), atol=0)
