import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numba_darknet.errors import DarknetError, DarknetWarning, Place
from numba_darknet.formats.cfg import Entry, read_cfg

pytestmark = pytest.mark.filterwarnings("error")

CFG = """\
# a comment
[network]
width = 416 # note
; another

[conv] # first
activation = leaky ; note
[yolo]
mask = 0, 1,2,
[yolo]
"""


def entry(text):
    return Entry("key", text, Place("a.cfg", 7))


def test_sections_have_canonical_kinds_and_their_lines(write):
    cfg = read_cfg(write("a.cfg", CFG))
    assert cfg.net.entries["width"].integer() == 416
    assert [(layer.kind, layer.place.line) for layer in cfg.layers] == [
        ("convolutional", 6),
        ("yolo", 8),
        ("yolo", 10),
    ]
    assert cfg.layers[0].entries["activation"].word() == "leaky"
    assert cfg.layers[1].entries["mask"].integers() == (0, 1, 2)


def test_the_first_of_two_equal_keys_wins(write):
    with pytest.warns(DarknetWarning, match=r"a\.cfg:3: 'batch=64' is ignored.*line 2"):
        cfg = read_cfg(write("a.cfg", "[net]\nbatch=1\nbatch=64\n[avg]"))
    assert cfg.net.entries["batch"].integer() == 1


def test_bare_words_get_one_warning(write):
    with pytest.warns(DarknetWarning, match=r"a\.cfg:2: 'Testing'.*1 more") as caught:
        read_cfg(write("a.cfg", "[net]\nTesting\nTraining\n[avg]"))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"\[net\]"),
        ("[conv]\nfilters=1", r":1: .*\[net\]"),
        ("width=3\n[net]", r":1: .*before any \[net\]"),
        ("[net]\nwidth=3", "no layer"),
        ("[net]\n[conv\n", ":2: .*not a section header"),
        ("[net]\n[avg]\nconv]\n", ":3: .*opening bracket"),
        ("[net]\n[avg]\n[net]", r":3: .*second \[net\]"),
        pytest.param("[net]\n" + "[avg]\n" * 10_000, "10,000 sections", id="too many"),
    ],
)
def test_a_broken_structure_is_refused(write, text, message):
    with pytest.raises(DarknetError, match=message):
        read_cfg(write("a.cfg", text))


@pytest.mark.parametrize(
    ("text", "value"),
    [(".1", 0.1), ("1e-3", 0.001), ("4#note", 4), ("- 2.", -2), ("3 // was 4", 3), ("5 ;6", 5)],
)
def test_numbers_are_read_as_darknet_reads_them(text, value):
    assert entry(text).real() == value


@pytest.mark.parametrize(
    ("text", "values"), [("1.5", (1,)), ("416px", (416,)), ("61,45  61,45", (61, 4561, 45))]
)
def test_a_doubtful_number_keeps_darknets_value_with_a_warning(text, values):
    with pytest.warns(DarknetWarning, match=r"a\.cfg:7"):
        assert entry(text).integers() == values


@pytest.mark.parametrize(
    "text", ["abc", "", "# 3", "nan", "inf", "0,001", "3*7", "4l6", "1e99", "1.2.3", "1;2", "1,,2"]
)
def test_what_is_not_one_number_is_refused(text):
    for read in (entry(text).real, entry(text).integer):
        with pytest.raises(DarknetError, match=r"a\.cfg:7"):
            read()


def test_a_whole_number_with_an_exponent_is_refused():
    with pytest.raises(DarknetError, match="exponent"):
        entry("5e4").integer()  # Darknet would read 5


@settings(derandomize=True, database=None)
@given(
    values=st.lists(st.floats(-1e30, 1e30), min_size=1),
    comma=st.sampled_from([",", ", ", " ,\t"]),
    comment=st.sampled_from(["", "#1,2", " ; x"]),
)
def test_any_list_of_numbers_is_read_back(values, comma, comment):
    assert entry(comma.join(map(repr, values)) + comment).reals() == tuple(values)


def test_overrides_reach_the_net_a_kind_and_one_layer(write):
    overrides = {"2.jitter": 0.1, "yolo.jitter": "0.3", "steps": [10, 20], "conv.pad": True}
    cfg = read_cfg(write("a.cfg", CFG), overrides | {"width": 32})
    assert [layer.entries["jitter"].real() for layer in cfg.layers[1:]] == [0.3, 0.1]
    assert cfg.net.entries["steps"].integers() == (10, 20)
    assert cfg.layers[0].entries["pad"].integer() == 1
    assert cfg.net.entries["width"].integer() == 32
    assert str(cfg.net.entries["width"].place) == "--set width"


@pytest.mark.parametrize("name", ["region.max", "3.max", "-1.max", "yolo.", ""])
def test_an_override_that_matches_nothing_is_refused(write, name):
    with pytest.raises(DarknetError, match=f"--set {name}"):
        read_cfg(write("a.cfg", CFG), {name: 1})


def test_the_published_cfg_files_have_darknets_layers(shared):
    expected = json.loads((shared / "cfg/expected.json").read_text())
    assert len(expected) > 100
    for name, result in expected.items():
        with warnings.catch_warnings(action="ignore", category=DarknetWarning):
            cfg = read_cfg(shared / "cfg" / name)
            for section in (cfg.net, *cfg.layers):
                for item in section.entries.values():
                    assert item.word() if item.text[0].isalpha() else item.reals()
        if layers := result.get("without_that_check", result).get("layers"):
            assert [layer.kind for layer in cfg.layers] == [layer["type"] for layer in layers], name
