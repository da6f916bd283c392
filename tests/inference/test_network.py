import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.conformance import ROOT

import numba_darknet as nd

CASE = ROOT / "layers" / "mini_csp"
FILES = CASE / "net.cfg", CASE / "start.weights"
DETECTOR = [ROOT / "heads" / "yolo_two_heads" / name for name in ("net.cfg", "start.weights")]


@pytest.fixture(scope="module")
def arrays():
    return dict(np.load(CASE / "case.npz"))


def test_forward_takes_any_number_of_rows_and_its_results_stay(arrays):
    x = arrays["train_input"].reshape(-1, *arrays["input"].shape[1:])[:5]
    one_by_one, in_threes = nd.load(*FILES), nd.load(*FILES, batch=3)
    (result,) = in_threes.forward(x)
    kept = result.copy()
    in_threes.forward(x[::-1])
    np.testing.assert_array_equal(result, kept)
    np.testing.assert_allclose(result, one_by_one.forward(x)[0], atol=1e-5)
    assert in_threes.forward(x[:0])[0].shape == (0, *result.shape[1:])


def test_a_layer_may_be_asked_for_twice_and_the_input_stays_as_it_was(arrays):
    x = arrays["input"].copy()
    first, second = nd.load(*FILES, outputs=[0, 0]).forward(x)
    np.testing.assert_array_equal(x, arrays["input"])
    for output in first, second:
        np.testing.assert_allclose(output, arrays["output_0"], atol=1e-4)


def test_size_overrides_the_cfg():
    outputs = nd.load(*DETECTOR, size=(64, 16)).forward(np.zeros((1, 3, 16, 64)))
    assert [output.shape for output in outputs] == [(1, 24, 2, 8), (1, 24, 4, 16)]


def test_save_gives_back_the_bytes_although_batch_norm_was_folded(tmp_path):
    nd.load(*FILES).save(tmp_path / "again.weights")
    assert (tmp_path / "again.weights").read_bytes()[12:] == FILES[1].read_bytes()[12:]


def test_without_weights_outputs_are_finite_and_follow_the_input(arrays):
    (output,) = nd.load(FILES[0]).forward(arrays["input"])
    assert np.abs(output).max() < 100
    assert not np.allclose(output[0], output[1])


def test_detect_works_whichever_outputs_were_asked_for(rng):
    picture = rng.integers(0, 256, (50, 70, 3), np.uint8)
    found = nd.load(*DETECTOR, outputs=[0], names=["a", "b", "c"]).detect(picture, thresh=0.05)
    assert [d.box for d in found] == [d.box for d in nd.load(*DETECTOR).detect(picture, 0.05)]
    best = found[0]
    assert best.name == "abc"[best.class_id]
    assert best.confidence == max(d.confidence for d in found)
    assert best.xyxy[2] == pytest.approx((best.box[0] + best.box[2] / 2) * 70)


def test_the_number_of_threads_changes_no_byte(tmp_path, rng):
    """The mini-batch is large enough to be split, for Winograd's method too."""
    cfg = tmp_path / "net.cfg"
    layer = "[conv]\nbatch_normalize=1\nfilters=64\nsize=3\npad=1\nactivation=leaky\n"
    cfg.write_text(
        f"[net]\nbatch=4\nwidth=40\nheight=36\nchannels=3\n{layer}[dropout]\n{layer}"
        "[conv]\nfilters=2\nactivation=linear\n[cost]\n"
    )
    x, truth, results = rng.random((4, 3, 36, 40)), rng.random((4, 2, 36, 40)), set()
    for threads in 1, 2, 7:
        trainer = nd.Trainer(cfg, threads=threads, device="cpu", overrides={"learning_rate": 1e-6})
        losses = tuple(trainer.step(x, truth) for _ in range(3))
        trainer.save(tmp_path / "net.weights")
        results.add((losses, (tmp_path / "net.weights").read_bytes()))
    assert np.isfinite(losses).all()
    assert len(results) == 1


def test_threads_may_share_a_network(arrays):
    net, rows = nd.load(*FILES, threads=3), [row[None] for row in arrays["train_input"][0]] * 50
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net.forward, rows))
    for row, (result,) in zip(rows, results, strict=True):
        np.testing.assert_array_equal(result, net.forward(row)[0])


def test_threads_may_detect_in_pictures_of_one_size(rng):
    net, pictures = nd.load(*DETECTOR, threads=2), rng.integers(0, 256, (200, 90, 120, 3), np.uint8)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(net.detect, pictures)) == [net.detect(one) for one in pictures]


def test_a_network_tells_what_it_is():
    net = nd.load(*DETECTOR, size=(64, 16), batch=2, device="cpu")
    assert isinstance(net, nd.Network)
    assert net.input_shape == (3, 16, 64)
    assert repr(net).endswith("net.cfg': input (3, 16, 64), 3 classes, batch 2, on cpu>")
    with pytest.raises(TypeError, match="in each process"):
        pickle.dumps(net)


def test_a_trainer_tells_how_far_it_is():
    assert "net.cfg': iteration 1, on " in repr(used_trainer())


def test_results_are_shown_with_few_digits():
    found = nd.Detection(1, "cat", 0.87654, (0.5, 0.25, 1 / 3, 0.1), (-0.01, 2.26, 30, 40))
    assert repr(found) == (
        "Detection(class_id=1, name='cat', confidence=0.877, "
        "box=(0.500, 0.250, 0.333, 0.100), xyxy=(0.0, 2.3, 30.0, 40.0))"
    )
    assert (
        repr(nd.Label(2, "dog", 0.00012345)) == "Label(class_id=2, name='dog', confidence=0.000123)"
    )


def used_network():
    net = nd.load(*DETECTOR)
    net.detect([np.zeros((9, 9, 3), np.uint8)] * 2)
    return net


def used_trainer():
    trainer = nd.Trainer(*DETECTOR)
    trainer.step(np.zeros((2, 3, 24, 32)), [[], []])
    return trainer


def parts_of(thing):
    if isinstance(thing, nd.Trainer):
        return thing._engine.memory, thing._engine.model
    return thing.engine.memory, thing.engine.model


@pytest.mark.parametrize("make", [used_network, used_trainer])
def test_memory_is_freed_with_the_last_reference(make):
    gc.disable()  # a cycle would hold it until some later collection
    try:
        thing = make()
        memory, model = parts_of(thing)
        blocks = [block for block, _ in memory._places.values()]
        held = [weakref.ref(part) for part in (thing, model.values, *blocks)]
        del thing, memory, model, blocks
        assert [ref() for ref in held if ref() is not None] == []
    finally:
        gc.enable()


def test_the_callers_thread_keeps_its_denormals(arrays):
    nd.load(*FILES).forward(arrays["input"])
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "batch: 0"),
        ({"size": 416}, r"\(width, height\)"),
        ({"size": (20_000, 32)}, "16,384"),
        ({"outputs": [99]}, "outputs: 99"),
        ({"threads": 0}, "threads"),
        ({"device": "tpu"}, "tpu"),
        ({"device": "cpu", "precision": "fp16"}, "GPU"),
        ({"names": ["one"]}, "1 names, but .* has 3 classes"),
        ({"batch": 10**6, "size": (4096, 4096)}, "GB"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(nd.DarknetError, match=message):
        nd.load(*DETECTOR, **options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((1, 24, 32, 3)), r"takes \(N, 3, 24, 32\)"),
        (np.zeros((1, 3, 24, 32), np.uint8), "from 0 to 1"),
        ("dog.jpg", "no array of numbers"),
    ],
)
def test_forward_explains_a_wrong_input(x, message):
    with pytest.raises(nd.DarknetError, match=message):
        nd.load(*DETECTOR).forward(x)


@pytest.mark.parametrize(
    ("rows", "truth", "message"),
    [
        (3, [[]] * 3, "batch is 2"),
        (2, [[]], "one entry for each picture"),
        (2, [[], [[0, 0.5, 0.5, 0.1]]], r"truth\[1\]"),
        (2, [[[0, 0.5, np.nan, 0.1, 0.1]], []], "NaN"),
    ],
)
def test_step_explains_a_wrong_batch(rows, truth, message):
    with pytest.raises(nd.DarknetError, match=message):
        nd.Trainer(*DETECTOR).step(np.zeros((rows, 3, 24, 32)), truth)


def test_boxes_on_the_edge_or_beyond_max_overrun_nothing(rng):
    x, corners = rng.random((2, 3, 24, 32)), [[0, 1, 1, 0.3, 0.3], [1, 0, 0, 0.3, 0.3]]
    surplus = [[2, 0.5, 0.5, 0.2, 0.2]] * 500
    losses = [
        nd.Trainer(*DETECTOR, overrides={"yolo.max": 2}).step(x, [boxes, []])
        for boxes in (corners, corners + surplus, [])
    ]
    assert losses[0] == losses[1] != losses[2]


def test_an_output_of_nan_is_an_error_and_not_an_empty_picture(tmp_path, rng):
    values = np.fromfile(DETECTOR[1], "<f4")
    values[5:] = np.sign(values[5:]) * 3e38
    values.tofile(huge := tmp_path / "huge.weights")
    picture = rng.integers(0, 256, (20, 30, 3), dtype=np.uint8)
    with pytest.raises(nd.DarknetError, match=r"huge\.weights.*output is NaN"):
        nd.load(DETECTOR[0], huge).detect(picture)
    assert nd.load(*DETECTOR).detect(picture, thresh=1) == []


def test_weights_are_never_saved_over_their_cfg(tmp_path):
    (cfg := tmp_path / "net.cfg").write_bytes(text := FILES[0].read_bytes())
    with pytest.raises(nd.DarknetError, match="would overwrite an input"):
        nd.load(cfg, FILES[1]).save(cfg)
    assert cfg.read_bytes() == text
