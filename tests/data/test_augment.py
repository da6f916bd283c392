import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from numba_darknet.data.augment import Augmentation, Augmenter
from numba_darknet.data.loader import Loader
from numba_darknet.data.pictures import PictureCache
from numba_darknet.formats.dataset import Sample

WIDTH, HEIGHT = 96, 64
BOX = [0, 0.35, 0.4, 0.3, 0.4]


@pytest.fixture
def augmenter_of(tmp_path):
    """Makes an augmenter whose pictures are black, with a white patch where the first box is."""

    def make(boxes=(BOX,), size=(200, 100), seed=0, pixels=None, **options):
        if pixels is None:
            _, x, y, w, h = boxes[0]
            left, right = round((x - w / 2) * size[0]), round((x + w / 2) * size[0])
            top, bottom = round((y - h / 2) * size[1]), round((y + h / 2) * size[1])
            pixels = np.zeros((size[1], size[0], 3), np.uint8)
            pixels[top:bottom, left:right] = 255
        Image.fromarray(pixels).save(tmp_path / "a.png")
        samples = [Sample(tmp_path / "a.png", np.array(boxes, np.float32).reshape(-1, 5))]
        cache = PictureCache(3, 10**7)
        return Augmenter(samples, cache, Augmentation(**options), (3, HEIGHT, WIDTH), seed)

    return make


def rows(augmenter, count=60):
    for index in range(count):
        out = np.full(augmenter.shape, np.nan, np.float32)
        boxes = augmenter.fill(out, 1, index)
        assert 0 <= out.min() <= out.max() <= 1 + 1e-6
        yield out, boxes


def covered(boxes, margin):
    """The pixels whose centres lie in a box that is grown by `margin` pixels."""
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    mask = np.zeros((HEIGHT, WIDTH), bool)
    for cx, cy, w, h in boxes[:, 1:] * [WIDTH, HEIGHT, WIDTH, HEIGHT]:
        mask |= (abs(x - cx) <= w / 2 + margin) & (abs(y - cy) <= h / 2 + margin)
    return mask


def test_without_augmentation_a_picture_of_the_right_size_passes_unchanged(augmenter_of, rng):
    pixels = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    for out, boxes in rows(augmenter_of(pixels=pixels), 4):
        assert_allclose(out, pixels.transpose(2, 0, 1) / 255, atol=1e-6)
        assert_allclose(boxes, [BOX], atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"flip": True},
        {"jitter": 0.4, "flip": True},
        {"jitter": 0.1, "resize": 1.5},
        {"jitter": 0.2, "letter_box": True},
        {"jitter": 0.3, "resize": 1.5, "flip": True, "mosaic": True, "mosaic_bound": True},
        {"flip": True, "mosaic": True},
        {"jitter": 0.2, "mixup": True},
    ],
    ids=lambda options: "+".join(options),
)
def test_boxes_stay_on_their_objects(augmenter_of, options):
    places = set()
    for out, boxes in rows(augmenter_of(small_object=True, **options)):
        bright = out[0] > 0.45
        assert bright[covered(boxes, -0.6)].all()
        assert not bright[~covered(boxes, 1)].any()
        places.add(boxes.tobytes())
    assert len(places) > 1


def test_jitter_moves_each_edge_by_up_to_its_share(augmenter_of):
    small = [0, 0.5, 0.5, 0.1, 0.1]
    crops = [0.1 / boxes[0, 3] for _, boxes in rows(augmenter_of([small], jitter=0.2), 400)]
    assert 0.6 <= min(crops) < 0.67
    assert 1.33 < max(crops) <= 1.4


def test_resize_below_one_only_shrinks_and_keeps_the_shape(augmenter_of):
    zooms = np.array([b[0, 3:] / BOX[3:] for _, b in rows(augmenter_of(resize=0.5), 200)])
    assert_allclose(zooms[:, 0], zooms[:, 1], atol=0.02)
    assert 0.5 <= zooms.min() < 0.56
    assert 0.88 < zooms.max() <= 1


def test_a_letterbox_keeps_the_shape_and_fills_with_the_mean_colour(augmenter_of):
    pixels = np.zeros((40, 120, 3), np.uint8)
    pixels[:, :30] = 200, 100, 40
    ((out, boxes),) = rows(augmenter_of(pixels=pixels, letter_box=True), 1)
    assert_allclose(out[:, :15].reshape(3, -1).T * 255, [[50, 25, 10]] * 15 * WIDTH, atol=1e-3)
    assert_allclose(boxes, [[0, 0.35, 0.45, 0.3, 0.2]], atol=1e-6)


def test_exposure_scales_up_and_down_within_its_factor(augmenter_of):
    grey = np.full((8, 8, 3), 100, np.uint8)
    factors = [out.mean() * 2.55 for out, _ in rows(augmenter_of(pixels=grey, exposure=2), 200)]
    assert 0.5 <= min(factors) < 0.55
    assert 1.85 < max(factors) <= 2


@pytest.mark.parametrize(("key", "most"), [("mixup", 2), ("mosaic", 4)])
def test_half_of_the_rows_combine_pictures(augmenter_of, key, most):
    whole = [0, 0.5, 0.5, 1, 1]
    counts = [len(boxes) for _, boxes in rows(augmenter_of([whole], **{key: True}), 200)]
    assert set(counts) == {1, most}
    assert 75 < counts.count(most) < 125


def test_noise_has_zero_mean_and_comes_half_of_the_time(augmenter_of):
    grey = np.full((8, 8, 3), 128, np.uint8)
    outs = [out * 255 for out, _ in rows(augmenter_of(pixels=grey, gaussian_noise=10), 100)]
    noisy = np.array([out for out in outs if out.std() > 0.01])
    assert 35 < len(noisy) < 65
    assert_allclose([noisy.mean(), noisy.std()], [128, 10], atol=0.1)


def test_blur_spares_all_or_the_boxes_or_nothing(augmenter_of, rng):
    pixels = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    kinds = set()
    for out, boxes in rows(augmenter_of(pixels=pixels, blur=5), 30):
        same = np.isclose(out, pixels.transpose(2, 0, 1) / 255, atol=1e-6).all(axis=0)
        kinds.add((same[covered(boxes, -1)].all(), same[~covered(boxes, 1)].all()))
    assert kinds == {(True, True), (True, False), (False, False)}


def test_background_blur_spares_the_boxes_in_every_quadrant_of_a_mosaic(augmenter_of, rng):
    pixels = rng.integers(0, 2, (HEIGHT, WIDTH, 3), np.uint8) * 255
    blurred = 0
    for out, boxes in rows(augmenter_of(pixels=pixels, blur=1, mosaic=True, mosaic_bound=True), 30):
        sharp = np.isclose(out, out.round(), atol=1e-4).all(axis=0)
        assert sharp[covered(boxes, -1)].all()
        blurred += len(boxes) > 1 and not sharp.all()
    assert blurred >= 5


def test_a_box_below_one_pixel_is_dropped_or_with_small_object_enlarged(augmenter_of):
    boxes = [BOX, [1, 0.8, 0.8, 0.005, 0.1]]
    ((_, kept),) = rows(augmenter_of(boxes), 1)
    assert_allclose(kept, [BOX], atol=1e-6)
    ((_, kept),) = rows(augmenter_of(boxes, small_object=True), 1)
    assert_allclose(kept[kept[:, 0] == 1], [[1, 0.8, 0.8, 1 / WIDTH, 0.1]], atol=1e-6)


def test_boxes_are_shuffled_so_that_max_drops_other_ones_each_time(augmenter_of):
    boxes = [[index, *BOX[1:]] for index in range(4)]
    assert {kept[0, 0] for _, kept in rows(augmenter_of(boxes))} == {0, 1, 2, 3}


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
@pytest.mark.parametrize("boxes", [[], [BOX]])
def test_odd_pictures_bear_every_augmentation(augmenter_of, size, boxes):
    pixels = np.full((size[1], size[0], 3), 90, np.uint8)
    options = {"jitter": 0.9, "resize": 3, "mosaic": True, "blur": 7, "gaussian_noise": 500}
    for _, kept in rows(augmenter_of(boxes, pixels=pixels, hue=0.2, **options), 20):
        assert kept.shape[1] == 5
        assert ((kept[:, 1:] > 0) & (kept[:, 1:] <= 1)).all()


def test_a_batch_depends_on_seed_and_iteration_but_not_on_threads_or_history(augmenter_of):
    def last_batch(seed, threads, iterations):
        augmenter = augmenter_of(seed=seed, jitter=0.3, mosaic=True, gaussian_noise=5)
        with Loader(lambda _: augmenter, range(6), augmenter.shape, threads) as loader:
            batch = [loader.batch(iteration) for iteration in iterations][-1]
        return np.concatenate([batch.x.ravel(), np.vstack(batch.truth).ravel()])

    expected = last_batch(0, 1, [1, 2, 3])
    assert_array_equal(last_batch(0, 4, [3]), expected)
    assert_array_equal(last_batch(0, 2, [7, 3]), expected)
    assert not np.array_equal(last_batch(1, 1, [3]), expected)
    assert not np.array_equal(last_batch(0, 1, [2]), expected)


def test_the_cache_keeps_only_what_fits_its_budget(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(3)]
    cache = PictureCache(3, budget_bytes=700)  # a framed picture has 300
    for shade in (10, 20):
        for path in paths:
            Image.new("L", (8, 8), shade).save(path)
        shades = [cache.framed(path).max() for path in paths]
    assert shades == [10, 10, 20]


def test_first_pictures_come_in_passes_that_are_shuffled_anew(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    samples = [Sample(tmp_path / "a.png", np.float32([[n, 0.5, 0.5, 1, 1]])) for n in range(7)]
    augmenter = Augmenter(samples, PictureCache(3, 10**6), Augmentation(), (3, 8, 8), 0, batch=3)
    out = np.empty((3, 8, 8), np.float32)
    drawn = [augmenter.fill(out, 1 + row // 3, row % 3)[0, 0] for row in range(21)]
    passes = {tuple(drawn[start : start + 7]) for start in (0, 7, 14)}
    assert [sorted(one) for one in passes] == [list(range(7))] * 3
