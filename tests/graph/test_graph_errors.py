import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from numba_darknet.errors import DarknetError, DarknetWarning
from numba_darknet.layers import REGISTRY
from numba_darknet.model.model import read_graph

NET = "[net]\nwidth=32\nheight=32\nchannels=3\n"  # the layers start at line 5
HEAD = "[conv]\nfilters=255\n[yolo]\nmask=0,1,2\nnum=3\nclasses=2\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "pets.cfg").write_text(text)
        return read_graph(tmp_path / "pets.cfg", **options)

    return read


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("[convolution]", r"pets.cfg:5: .*\nDid you mean \[convolutional\]"),
        ("[conv]\nactivation=leeky", r"pets.cfg:6: .*\nDid you mean leaky"),
        ("[conv]\nfilters=0", r"pets.cfg:6: filters=0 .*\nMake it at least 1"),
        ("[conv]\nfilters=4\ngroups=2", r"pets.cfg:7: .*3 input channels"),
        ("[conv]\nsize=40", r"pets.cfg:6: .*leaves nothing(.|\n)*width=40 height=40"),
        ("[conv]\n[route]", r"pets.cfg:6: \[route\] has no layers"),
        ("[conv]\n[route]\nlayers=-2", r"pets.cfg:7: .*names no layer"),
        ("[conv]\n[shortcut]\nfrom=1", r"pets.cfg:7: .*names no layer"),
        ("[conv]\n[yolo]\nmask=3\nnum=3", r"pets.cfg:7: .*anchor 3"),
        ("[conv]\nsway=1", r"pets.cfg:6: .*not supported"),
        ("policy=steps\nsteps=1,2\nscales=.1\n[conv]", r"pets.cfg:7: .*2 steps and 1 scales"),
        (HEAD + HEAD.replace("classes=2", "classes=80"), r"pets.cfg:16: .*classes=80"),
    ],
)
def test_an_error_names_line_cause_and_fix(read, layers, message):
    with pytest.raises(DarknetError, match=message):
        read(NET + layers)


def test_every_head_with_the_wrong_filters_is_reported(read):
    with pytest.raises(DarknetError) as error:
        read(NET + HEAD + HEAD)
    assert str(error.value).count("needs 21 input channels, 3 masks x (2 classes + 5)") == 2
    assert all(
        f"filters=21 in the [convolutional] at line {n}" in str(error.value) for n in (5, 11)
    )


def test_a_route_between_unequal_maps_names_the_nearest_sizes_that_work(read):
    layers = "[conv]\n[max]\nstride=6\n[upsample]\nstride=6\n[route]\nlayers=-1,0"
    with pytest.raises(DarknetError, match="width=30 height=30, or width=36 height=36"):
        read(NET + layers)


def test_an_unknown_key_warns_in_a_file_and_fails_as_an_override(read):
    with pytest.warns(DarknetWarning, match="pets.cfg:6: .*Did you mean batch_normalize"):
        read(NET + "[conv]\nbatch_normalise=1")
    with pytest.raises(DarknetError, match="Did you mean momentum"):
        read(NET + "[conv]", overrides={"momentun": 0.5})


def test_other_spellings_mean_the_same(read):
    graph = read(NET + "policy=sig\n[conv]\nactivation=sigmoid\n[conv]\nactivation=silu")
    assert graph.net.policy == "sigmoid"
    assert [node.layer.activation for node in graph.nodes] == ["logistic", "swish"]


@st.composite
def sections(draw):
    kind = draw(st.sampled_from(sorted(REGISTRY)))
    keys = sorted(name.rstrip("_") for name in REGISTRY[kind].__dataclass_fields__)
    values = st.sampled_from(["0", "1", "2", "3", "7", "-1", "-2", "1,0", ".5", "99999999999", "x"])
    entries = draw(st.dictionaries(st.sampled_from(keys), values, max_size=4))
    return f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in entries.items())


@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
@settings(
    derandomize=True, max_examples=500, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(sections(), min_size=1, max_size=3))
def test_any_sections_give_a_graph_or_an_error_with_a_place(read, layers):
    try:
        outcome = read(NET + "[conv]\nfilters=8\n" + "".join(layers))
    except DarknetError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "pets.cfg:" in outcome
    else:
        assert all(min(node.shape) >= 1 for node in outcome.nodes)
