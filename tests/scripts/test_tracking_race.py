import pytest
import tracking_race

pytest.importorskip("motmetrics")
pytest.importorskip("cjm_byte_track")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "crowded"))
        for name in tracking_race.SCENES
    ],
)
def test_idf1_is_within_a_point_of_a_public_bytetrack(name):
    ours, public = tracking_race.race(tracking_race.SCENES[name], seed=0, length=100)
    assert public > 60  # or the public tracker is being misused
    assert ours > public - 1
