"""What is in the cache is checked each time that it is used."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.command import run_nd
from support.model_site import BACKBONE, CFG, WEIGHTS, kept

import numba_darknet as nd
from numba_darknet import zoo

NAME, CFG_FILE, FILE = "yolov7-tiny", "yolov7-tiny.cfg", "yolov7-tiny.weights"
OTHER_WEIGHTS = WEIGHTS[:-1] + b"\x01"
VERSION_1 = Path(__file__).parent / "first-hashes-version-1"


def fill_by_hand(site, weights=WEIGHTS):
    """Which is also how releases without first-hashes.json left the folder."""
    site.models.mkdir(exist_ok=True)
    (site.models / CFG_FILE).write_text(CFG)
    (site.models / FILE).write_bytes(weights)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [(FILE, OTHER_WEIGHTS), (CFG_FILE, CFG.replace("linear", "leaky").encode())],
    ids=["weights", "cfg"],
)
def test_a_file_that_has_changed_is_refused_and_left_alone(site, by_hand, name, content):
    if by_hand:
        fill_by_hand(site)
    zoo.resolve(NAME)
    before = (site.models / name).stat()
    (site.models / name).write_bytes(content)
    os.utime(site.models / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(nd.DarknetError, match="first download's was"):
        nd.load(NAME, device="cpu")
    assert (site.models / name).read_bytes() == content
    assert site.asked == ([] if by_hand else [CFG_FILE, FILE])


def test_a_file_of_another_size_is_not_taken_for_the_first_download(site):
    fill_by_hand(site, BACKBONE)
    with pytest.raises(nd.DarknetError, match="too short"):
        nd.Trainer(NAME, device="cpu")
    fill_by_hand(site)
    assert zoo.resolve(NAME).weights.read_bytes() == WEIGHTS


def test_a_later_download_must_equal_the_first_until_that_is_forgotten(site, capsys):
    zoo.resolve(NAME)
    run_nd(capsys, "models", "remove", NAME)
    site.files[FILE] = OTHER_WEIGHTS
    with pytest.raises(nd.DarknetError, match=f"remove --forget {NAME}"):
        zoo.resolve(NAME)
    assert kept(site) == [CFG_FILE]
    assert run_nd(capsys, "models", "remove", "--forget", NAME).status == 0
    assert zoo.resolve(NAME).weights.read_bytes() == OTHER_WEIGHTS


def test_an_edited_cfg_is_not_removed(site, capsys):
    zoo.resolve(NAME).cfg.write_text(f"# mine\n{CFG}")
    status, _, err = run_nd(capsys, "models", "remove", NAME)
    assert (status, kept(site)) == (2, [CFG_FILE, FILE])
    assert "has been changed" in err


def test_a_read_only_cache_without_hashes_works(site, monkeypatch):
    fill_by_hand(site)
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    assert zoo.resolve(NAME).weights == site.models / FILE
    assert sorted(os.listdir(site.models)) == [CFG_FILE, FILE]  # noqa: PTH208


def test_the_backbone_that_was_cut_is_checked_too(site):
    Path("two.cfg").write_text(CFG.replace("=85", "=7").replace("classes=80", "classes=2"))
    cut = zoo.resolve_start("two.cfg", NAME, None).weights
    assert zoo.resolve_start("two.cfg", NAME, None).weights.read_bytes() == BACKBONE
    for content in BACKBONE[:-1] + b"\x01", BACKBONE[:-4]:
        cut.write_bytes(content)
        with pytest.raises(nd.DarknetError, match="not the backbone"):
            zoo.resolve_start("two.cfg", NAME, None)


def test_hashes_of_version_1_are_honoured(site):
    shutil.copytree(VERSION_1, site.models)
    fill_by_hand(site, OTHER_WEIGHTS)
    with pytest.raises(nd.DarknetError, match="first download's was"):
        zoo.resolve(NAME)
    fill_by_hand(site)
    assert zoo.resolve(NAME).weights.read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), ("[]", "damaged"), (json.dumps({"version": 2, "sha256": {}}), "newer")],
)
def test_hashes_that_cannot_be_read_are_not_passed_over(site, text, cause):
    fill_by_hand(site)
    (site.models / "first-hashes.json").write_text(text)
    with pytest.raises(nd.DarknetError, match=cause):
        zoo.resolve(NAME)
