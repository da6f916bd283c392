"""One convolution's output and gradients, compared with plain sums in float64."""

import numpy as np

import numba_darknet as nd
from numba_darknet.formats.weights import write_weights
from numba_darknet.kernels.winograd import applies
from numba_darknet.targets.cpu import target
from numba_darknet.targets.cpu.choosing import Choice
from numba_darknet.targets.cpu.dots import FMA
from numba_darknet.training.engine import Engine


def force(monkeypatch, method=None, dot=FMA):
    """The CPU takes this method and instruction wherever it can, whatever they cost on the host."""

    def chosen(work, machine, precision):
        fits = method is None or applies(method, work.source, work.window, work.filters)
        narrow = work.source.channel_step == 1 and work.window.taps
        return [Choice(method if fits else None, dot if narrow else FMA)]

    monkeypatch.setattr(target, "quickest_first", chosen)


def reference(x, weights, delta_of, stride, pad, dilation, groups):
    """The output, and for the delta that `delta_of` makes of it, the two gradients."""
    (n, _, h, w), (filters, depth, size, _) = x.shape, weights.shape
    wide = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    wide = wide.reshape(n, groups, depth, *wide.shape[2:])
    rows, columns = ((side + 2 * pad - (size - 1) * dilation - 1) // stride + 1 for side in (h, w))
    grouped = weights.reshape(groups, -1, depth, size, size)

    def seen(array, ty, tx):
        return array[..., ty * dilation :: stride, tx * dilation :: stride][..., :rows, :columns]

    def product(rule, a, b):
        return np.einsum(rule, a, b, optimize=True)

    taps = list(np.ndindex(size, size))
    y = sum(product("ngkyx,gfk->ngfyx", seen(wide, *t), grouped[..., t[0], t[1]]) for t in taps)
    delta = delta_of(y.reshape(n, filters, rows, columns)).reshape(y.shape)
    weight_gradient, x_gradient = np.zeros_like(grouped), np.zeros_like(wide)
    for ty, tx in taps:
        weight_gradient[..., ty, tx] = product("ngkyx,ngfyx->gfk", seen(wide, ty, tx), delta)
        seen(x_gradient, ty, tx)[...] += product("ngfyx,gfk->ngkyx", delta, grouped[..., ty, tx])
    x_gradient = x_gradient[..., pad : pad + h, pad : pad + w].reshape(x.shape)
    return y.reshape(n, filters, rows, columns), weight_gradient.reshape(weights.shape), x_gradient


def check_convolution(
    folder, n, c, h, w, filters, size, stride=1, pad=None, dilation=1, groups=1, **options
):
    """A 1 x 1 layer comes first, whose gradient tells the delta that it was handed."""
    pad = size // 2 if pad is None else pad
    cfg, start, trained = folder / "net.cfg", folder / "start.weights", folder / "trained.weights"
    cfg.write_text(
        f"[net]\nbatch={n}\nwidth={w}\nheight={h}\nchannels=3\nlearning_rate={n}\ndecay=0\n"
        f"[conv]\nfilters={c}\nactivation=linear\n"
        f"[conv]\nfilters={filters}\nsize={size}\nstride={stride}\npadding={pad}\n"
        f"dilation={dilation}\ngroups={groups}\nactivation=linear\n[cost]\n"
    )
    rng = np.random.default_rng(0)
    shapes = (c,), (c, 3), (filters,), (filters, c // groups, size, size)
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    arrays[2][:] = 0
    write_weights(start, 0, arrays)
    picture = rng.standard_normal((n, 3, h, w), np.float32)
    x = np.einsum("nkyx,ck->ncyx", picture.astype(float), arrays[1]) + arrays[0][:, None, None]

    (output,) = nd.load(cfg, start, batch=n, **options).forward(picture)
    truth = (rng.standard_normal(output.shape) * output.std()).astype(np.float32)
    y, weight_gradient, x_gradient = reference(
        x, arrays[3].astype(float), lambda y: truth - y, stride, pad * dilation, dilation, groups
    )
    trainer = Engine(cfg, start, **options)
    trainer.step(picture, truth)
    trainer.save(trained)
    change = np.fromfile(trained, np.float32, offset=20) - np.fromfile(start, np.float32, offset=20)
    changes = np.split(change, np.cumsum([array.size for array in arrays])[:-1])
    first_gradient = np.einsum("ncyx,nkyx->ck", x_gradient, picture)

    assert_close(output, y)
    assert_close(changes[3], weight_gradient)
    assert_close(changes[1], first_gradient)
    return trainer


def check_first_convolution(folder, shape, filters, size, stride, pad):
    """The same for a layer that reads the planar input."""
    (n, c, h, w), rng = shape, np.random.default_rng(0)
    cfg, start = folder / "net.cfg", folder / "start.weights"
    cfg.write_text(
        f"[net]\nbatch={n}\nwidth={w}\nheight={h}\nchannels={c}\nlearning_rate={n}\ndecay=0\n[conv]\n"
        f"filters={filters}\nsize={size}\nstride={stride}\npadding={pad}\nactivation=linear\n[cost]\n"
    )
    weights = rng.standard_normal((filters, c, size, size), np.float32)
    write_weights(start, 0, [np.zeros(filters, np.float32), weights])
    x = rng.standard_normal(shape, np.float32)
    (output,) = nd.load(cfg, start, batch=n, device="cpu").forward(x)
    truth = rng.standard_normal(output.shape, np.float32)
    y, gradient, _ = reference(
        x.astype(float), weights.astype(float), lambda y: truth - y, stride, pad, 1, 1
    )
    trainer = Engine(cfg, start, device="cpu")
    trainer.step(x, truth)
    assert_close(output, y)
    assert_close(trainer.current_model().arrays[0, "weights"] - weights, gradient)
    return trainer


def assert_close(actual, expected):
    scale = np.abs(expected).max()
    np.testing.assert_allclose(actual.ravel(), expected.ravel(), rtol=0, atol=1e-4 * scale)


def random_shape(rng, most_channels, longest_side):
    """The sizes that `check_convolution` takes, as keyword arguments."""

    def pick(low, high):
        return int(rng.integers(low, high + 1))

    size, groups = pick(1, 5), (1, 1, 2, 7)[pick(0, 3)]
    dilation = pick(1, 3) if size in (3, 5) else 1
    return {
        "n": pick(1, 3),
        "c": groups * pick(2, most_channels // groups),
        "h": pick(size, longest_side),
        "w": pick(size, longest_side),
        "filters": groups * pick(1, most_channels // groups),
        "size": size,
        "stride": pick(1, 3),
        "pad": size // 2 if dilation > 1 else pick(0, size),
        "dilation": dilation,
        "groups": groups,
    }
