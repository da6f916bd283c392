"""Headers, sizes, NaN and other kinds of file are in formats/test_weights.py; `nd partial` in
test_summary.py; finished weights in training/test_run.py."""

from pathlib import Path

import pytest

CFG = Path("dots.cfg")


@pytest.fixture
def deeper():
    """The project's weights become the backbone of a cfg with one more layer."""
    CFG.write_text(
        CFG.read_text().replace("[yolo]", "[conv]\nfilters=7\nactivation=linear\n[yolo]")
    )


@pytest.mark.usefixtures("deeper")
def test_a_backbone_trains_and_says_which_layers_start_fresh(nd):
    status, _, err = nd.train(Path("dots.weights").rename("dots.conv.1"))
    assert status == 0
    assert "dots.conv.1: this is a backbone: layers 1 to 2 start with fresh weights." in err


@pytest.mark.usefixtures("deeper")
def test_weights_for_other_channels_do_not_train(nd):
    CFG.write_text(CFG.read_text().replace("channels=3", "channels=1"))
    status, _, err = nd.train("dots.weights")
    assert (status, Path("backup").exists()) == (2, False)
    assert "ends inside layer 1" in err
    assert "other classes, channels or layers" in err
    assert "nd partial" in err


def test_weights_that_went_through_powershells_redirection_are_recognised(nd):
    weights = Path("dots.weights")
    weights.write_bytes(weights.read_bytes().decode("cp437").encode("utf-16"))
    status, _, err = nd.detect("images")
    assert status == 2
    assert "PowerShell" in err


def test_wrong_weights_are_refused_before_the_parameters_are_allocated(nd):
    CFG.write_text("[net]\ninputs=100000000\n[connected]\noutput=100000000")
    assert "dots.weights: too short" in nd.detect("images")[2]
