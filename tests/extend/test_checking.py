"""`check_layer` finds each kind of wrong layer, and passes right ones."""

import numpy as np
import pytest
from support.plugins import PRELU, SOFTSIGN, changed

import numba_darknet as nd
from numba_darknet.extend import check_layer
from numba_darknet.targets.cpu.machine import this_machine

OVERWRITING = "\n@ex.kernel\ndef overwrite(a, c, totals):\n    a.gradient[c] = totals[0]\n"
DEPOSIT = "ex.deposit(a.dx, pixel.at, c, a.dy[pixel.at, c] * slope)"
STORE = "a.y[pixel.at, c] = "
GATE = """
import numba_darknet.extend as ex
from numba_darknet.extend import Deposit, Record, Tensor

class Product(Record):
    a: Tensor
    b: Tensor
    y: Deposit
    gain: float

def passes(factor):
    @ex.device
    def scaled(x):
        return factor * x

    @ex.kernel
    def forward(a, pixel, c):
        a.y[pixel.at, c] = ex.activate(a.f, scaled(a.a[pixel.at, c] * a.b[pixel.at, c] * a.gain))

    @ex.kernel
    def backward(a, pixel, c):
        ex.deposit(a.y, pixel.at, c, scaled(a.a[pixel.at, c] * a.b[pixel.at, c] * a.gain))

    return forward, backward

FORWARD, BACKWARD = passes(0.5)

@ex.register_layer("gate")
class Gate(ex.Activated):
    from_: int
    gain: float = 1

    def sources(self):
        return self.index - 1, *self.earlier("from", (self.from_,))

    def emit_forward(self, e):
        (a, b), (y, f) = e.inputs, self.destination(e)
        e.run(ex.Elementwise(FORWARD, ex.arguments(a=a, b=b, y=y, f=f, gain=self.gain), y.extent))
        self.emit_activation(e)

    def emit_backward(self, e):
        self.emit_activation_backward(e)
        for index in 0, 1:
            if dx := e.input_delta(index):
                product = Product(e.delta, e.inputs[1 - index], dx, self.gain)
                e.run(ex.Elementwise(BACKWARD, product, dx.extent))
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("1.0, a.slopes[c])", "1.0, 0.25)", "the input's delta does not match the forward pass"),
        ("c] * slope)", "c] * slope * 1.03)", "the input's delta does not match"),
        ("ex.minimum(", "ex.maximum(", r"the gradient of slopes in \[prelu\] does not match"),
        ("ex.add_to_gradient", "overwrite", "does not add up over two mini-batches"),
        (DEPOSIT, "a.dx.data[pixel.at * a.dx.step + c] = a.dy[pixel.at, c] * slope", "same input"),
        (STORE, "a.y[pixel.at + 99, c] = ", "prelu_forward: an access lies outside"),
        (STORE, "a.y[0, c] = ", "prelu_forward: an access races"),
        pytest.param(
            STORE,
            STORE + "a.x.step * ",
            "the output on cuda-sim is not that on the CPU",
            marks=pytest.mark.skipif(this_machine().granule == 4, reason="both pad channels to 4"),
        ),
        (STORE, STORE + "ex.sqrt(x) + ", "NaN"),
    ],
)
def test_a_wrong_layer_is_found(old, new, words, plugin):
    file = plugin(changed(PRELU, old, new) + OVERWRITING)
    with pytest.raises(nd.DarknetError, match=words) as caught:
        check_layer("[prelu]", np.random.default_rng(1).normal(size=(2, 3, 4, 4)))
    assert str(caught.value).startswith(f"{file}:4: ")


def test_a_wrong_slope_is_found(plugin):
    file = plugin(changed(SOFTSIGN, "(1 - absolute(y)) * ", ""))
    with pytest.raises(nd.DarknetError, match="does not match the forward pass") as caught:
        check_layer("[activation]\nactivation=softsign")
    assert str(caught.value).startswith(f"{file}:8: ")


def test_a_layer_with_two_inputs_an_activation_and_closures_passes(plugin):
    plugin(PRELU, "prelu")
    plugin(GATE)
    check_layer("[prelu]\n[gate]\nfrom=0\ngain=0.7\nactivation=swish")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sections",
    [
        "[maxpool]\nsize=3\nstride=2",
        "[conv]\nfilters=5\nsize=3\npad=1\nbatch_normalize=1\nactivation=leaky",
        "[avgpool]\n[scale_channels]\nfrom=0\nactivation=mish",
        "[upsample]\n[dropout]",
        "[activation]\nactivation=relu6",
    ],
)
def test_the_built_in_layers_pass(sections):
    check_layer(sections)


@pytest.mark.parametrize(
    ("sections", "x", "words"),
    [
        ("maxpool", None, "starts with no section"),
        ("[maxpool]\n[nothing]", None, r"check_layer:2: \[nothing\] is not a supported"),
        ("[softmax]", None, "loss of its own"),
        ("[maxpool]", np.zeros((3, 4, 4)), r"\(N, C, H, W\)"),
    ],
)
def test_what_cannot_be_checked_is_refused(sections, x, words):
    with pytest.raises(nd.DarknetError, match=words):
        check_layer(sections, x)
