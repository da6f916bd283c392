import numpy as np
import pytest
from support.small_nets import LINEAR_LOCAL, SmallNet

SHAPE = 40, 12, 10


def factors(tmp_path, keys, seen=0, seed=0, **net):
    """What each of an image's values was multiplied by, forward and backward alike."""
    layers = LINEAR_LOCAL.format(SHAPE[0]) + f"[dropout]\n{keys}\n[cost]\n"
    net = SmallNet(tmp_path, (1, *SHAPE[1:]), layers, **net)
    net.arrays[0, "biases"][...], net.model.seen = 1, seen
    changes = net.step(np.zeros((1, 1, *SHAPE[1:])), np.zeros((1, *SHAPE)), seed=seed)
    return np.sqrt(-changes[0, "biases"])


def test_dropout_zeroes_its_share_and_scales_the_rest(tmp_path):
    found = factors(tmp_path, "probability=0.3")
    assert np.mean(found == 0) == pytest.approx(0.3, abs=0.02)
    assert found[found > 0] == pytest.approx(1 / 0.7, rel=1e-5)


def test_the_mask_depends_on_the_seed_and_the_iteration_alone(tmp_path):
    first = factors(tmp_path, "probability=0.5")
    assert np.array_equal(factors(tmp_path, "probability=0.5"), first)
    for other in {"seed": 1}, {"seen": 1}:
        same = factors(tmp_path, "probability=0.5", **other) == first
        assert np.mean(same) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("keys", "seen", "side"),
    [
        ("", 900, 7),
        ("dropblock_size_abs=4", 900, 4),
        ("dropblock_size_rel=0.5", 900, 5),
        ("dropblock_size_abs=9", 425, 4),
    ],
)
def test_dropblock_zeroes_a_square_of_some_channels(keys, seen, side, tmp_path):
    found = factors(tmp_path, f"dropblock=1\nprobability=0.3\n{keys}", seen, max_batches=1000)
    hit = [np.argwhere(channel == 0) for channel in found if not channel.all()]
    for places in hit:
        assert len(places) == side * side
        assert np.ptp(places, axis=0).tolist() == [side - 1, side - 1]
    assert len({tuple(places[0]) for places in hit}) > 5
    chance = 1 - (1 - 0.3 * min(1, seen / 850) / side**2) ** (SHAPE[1] * SHAPE[2])
    assert len(hit) / SHAPE[0] == pytest.approx(chance, abs=0.2)
    assert found[found > 0] == pytest.approx(1 / np.mean(found > 0), rel=1e-5)


def test_dropblock_starts_with_nothing(tmp_path):
    found = factors(tmp_path, "dropblock=1\nprobability=0.3", max_batches=1000)
    assert found == pytest.approx(1)
