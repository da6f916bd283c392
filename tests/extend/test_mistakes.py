"""A mistake in a plugin gives its file and line and a plain cause."""

import pytest
from support.plugins import PRELU, SOFTSIGN, changed, line_of
from support.small_nets import SmallNet

import numba_darknet as nd
from numba_darknet.plan.inference import plan_inference
from numba_darknet.targets.choice import open_target

STORE = "a.y[pixel.at, c] = ex.where(x > 0, x, a.slopes[c] * x)"
HELPERS = (
    "import math\nimport numpy as np\nTABLE = np.ones(3)\n\ndef plain(x):\n    return x\n\n"
    "@ex.device\ndef twice(x):\n    return 2 * x\n"
)
TRAINED = "[convolutional]\nfilters=8\nactivation=linear\n{}\n[cost]\n"


def refusal(action, file, line):
    with pytest.raises(nd.DarknetError) as caught:
        action()
    message = str(caught.value)
    assert message.startswith(f"{file}:{line}: "), message
    assert len(message.splitlines()) <= 3, message
    return message


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.y[pixel.at, c] = x if x > 0 else a.slopes[c] * x", "Write where(condition"),
        ("a.y[pixel.at, c] = ex.where(0 < x < 1, x, 0.0)", "Join comparisons with &"),
        (
            "a.y[pixel.at, c] = ex.where(x, x, 0.0)",
            "where cannot take (a vector, a vector, a number)",
        ),
        ("a.y[pixel.at, c] = ex.where(x > 0, x)", "where cannot take"),
        ("a.y[pixel.at, c] = a.slope[c] * x", "a record has no field slope."),
        ("a.y[pixel.row, c] = x", "A pixel has at, image, y and x."),
        ("a.y[pixel, c] = x", "(a tensor, (a pixel, the lanes), a vector)"),
        ("a.y[pixel.at, 0] = x", "A vector needs c."),
        ("a.y[pixel.at, c] = a.x[c]", "Index a tensor as x[pixel.at, c]"),
        ("a.y[pixel.at, c] = a.slopes * x", "* cannot take (an array, a vector)"),
        ("a.y[pixel.at, c] = x * (x > 0)", "where(condition, 1.0, 0.0)"),
        ("a.y[pixel.at, c] = ex.where(x > 0, yes=x, no=0)", "without their names"),
        ("a.y[pixel.at, c] = x % 2", "% cannot take (a vector, an integer)"),
        ("a.y[pixel.at, c] = twice(x, x)", "wrong number of arguments"),
        ("a.y[pixel.at, c] = ex.exp(a.x)", "exp cannot take these arguments"),
        ("a.y[pixel.at, c] = math.exp(x)", "Use exp from numba_darknet.extend."),
        ("a.y[pixel.at, c] = np.clip(x, 0, 1)", "Use clamp from"),
        ("a.y[pixel.at, c] = max(x, 0)", "Use maximum from"),
        ("a.y[pixel.at, c] = x**2", "Write x * x"),
        ("a.y[pixel.at, c] = plain(x)", "Put @device above the definition of plain."),
        ("a.y[pixel.at, c] = x * TABLE[0]", "e.constant(array)"),
        ("a.y[pixel.at, c] = x * nothing", "nothing is not defined."),
        ("a.y[pixel.at, c] = ex.sine(x)", "ex has no sine."),
        ("a.y[pixel.at, c] = [x, x][0]", "cannot make a list"),
        ("assert a.x.c > 3", "cannot raise or assert"),
        ("print(x)", "cannot call print"),
        ("a.y = x", "cannot assign to a field"),
    ],
)
def test_in_a_kernel(line, words, plugin, tmp_path):
    text = changed(PRELU, STORE, line) + HELPERS
    file = plugin(text)
    message = refusal(SmallNet(tmp_path, (3, 4, 4), "[prelu]\n").load, file, line_of(text, line))
    assert words in message
    assert message.splitlines()[1].strip() == line


@pytest.mark.parametrize("compiler", ["cuda-sim", "cuda"])
def test_the_gpus_compilers_say_the_same(compiler, plugin, tmp_path):
    text = changed(PRELU, "a.slopes[c] * x", "a.slope[c] * x")
    file = plugin(text)
    model, target = (
        SmallNet(tmp_path, (3, 4, 4), "[prelu]\n").model,
        open_target("cuda-sim", 1, "fp32", None),
    )
    launch = plan_inference(model.graph, model.arrays, target, 1, [0]).forward[1]

    def compile_it():
        if compiler == "cuda-sim":
            return target.compile([launch])
        pytest.importorskip("numba_cuda", reason="needs the cuda extra")
        from numba_darknet.targets.cuda.codegen import compile_ptx

        return compile_ptx(launch.variant)

    assert "no field slope." in refusal(compile_it, file, line_of(text, "a.slope[c]"))


@pytest.mark.parametrize(
    ("old", "new", "at", "words"),
    [
        ("@ex.kernel\ndef prelu_forward", "def prelu_forward", "def prelu_forward", "Put @kernel"),
        ("prelu_forward(a, pixel, c)", "prelu_forward(a, c)", "@ex.kernel", "(a, pixel, c)."),
        ("totals, origin)", "totals)", "@ex.kernel\ndef prelu_terms", "totals, origin)."),
        (
            'e.param("slopes")',
            'e.param("slope")',
            None,
            "no parameter 'slope'; params() gives slopes",
        ),
        ("y=e.output", "y=[e.output]", "e.run(ex.El", "the argument y is of type list"),
        ("a, e.output.extent", "a, 3", None, "e.output.extent"),
        ("(x.c,)", "(x.c)", "@ex.register", "like (x.c,)"),
        ("(x.c,)", "(x.channels,)", None, "no attribute 'channels'"),
        ("gradient=e.", "total=e.", "e.run(ex.Sums", "needs an argument called gradient"),
        (
            "def emit_backward",
            "def backward",
            "@ex.register",
            "does not define it, so it cannot train",
        ),
        (
            "ex.deposit(a.dx, pixel.at, c, a.dy[pixel.at, c] * slope)",
            "a.dx[pixel.at, c] = slope",
            None,
            "Write deposit(",
        ),
        ("slope: float", "slope: list[float]", "@ex.register", "type that a cfg cannot hold"),
        ("slope: float", "shape: float", "@ex.register", "Call the field shape_"),
        ('("prelu")', '("maxpool")', "@ex.register", "maxpool is built in"),
        ('("prelu")', '("conv")', "@ex.register", "conv is built in"),
        ('register_layer("prelu")', "register_layer", "@ex.register", "needs the name"),
        ("(ex.Layer)", "", "@ex.register", "subclass of Layer"),
        ("class PRelu(ex.Layer):", "class PRelu(ex.Layer)", "class PRelu", "expected ':'"),
        ("import extend as", "import extent as", None, "ImportError"),
    ],
)
def test_in_a_layer(old, new, at, words, plugin, tmp_path):
    text = changed(PRELU, old, new)

    def train():
        plugin(text)
        SmallNet(tmp_path, (3, 4, 4), TRAINED.format("[prelu]")).trainer()

    assert words in refusal(train, tmp_path / "mine.py", line_of(text, at or new))


@pytest.mark.parametrize(
    ("old", "new", "at", "words"),
    [
        ("return x /", "x /", "def softsign", "no value is returned"),
        ("return x / (1 + absolute(x))", "return x > 0", "def softsign", "Return a real value."),
        ("return x / (1 + absolute(x))", "return softsign(x)", "def softsign", "calls itself"),
        ("lambda x, y:", "lambda y:", None, "Give it the parameters (x, y)."),
        ('"softsign", softsign', '"softsign", abs', None, "not a Python function"),
        ('"softsign"', '"leaky"', None, "leaky is built in"),
        ('"softsign"', '"silu"', None, "silu is built in"),
        ('"softsign"', '"soft sign"', None, "letters, digits and underscores"),
    ],
)
def test_in_an_activation(old, new, at, words, plugin, tmp_path):
    text = changed(SOFTSIGN, old, new)

    def load():
        plugin(text)
        SmallNet(tmp_path, (3, 4, 4), "[activation]\nactivation=softsign\n").load()

    assert words in refusal(load, tmp_path / "mine.py", line_of(text, at or new))
