"""Batch normalisation with its bias and activation, as cuDNN computes it for Darknet.

A forward pass changes no parameter. It keeps a rolling average of its own, from 0, in the places
of the rolling statistics' gradients, and the update adds that to what stays of the old values.
"""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param
from numba_darknet.kernels.activation_registry import activate, slope_at
from numba_darknet.kernels.activations import Activation
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    Vec,
    device,
    maximum,
    real,
    sqrt,
)
from numba_darknet.kernels.passes import Elementwise, Locality, Sums, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, Pixel, Tensor
from numba_darknet.kernels.update import ROLLING_RATE, RollingAverages

EPSILON = 1e-5


def batch_norm_params(channels: int, loaded: bool) -> list[Param]:
    return [
        Param("scales", (channels,), fill=1.0, loaded=loaded),
        Param("rolling_mean", (channels,), learns=False, loaded=loaded),
        Param("rolling_variance", (channels,), learns=False, loaded=loaded),
    ]


class Stored(Record):
    biases: Floats
    scales: Floats
    rolling_mean: Floats
    rolling_variance: Floats

    @classmethod
    def of(cls, e: Emitter) -> "Stored":
        return cls(*map(e.param, ("biases", "scales", "rolling_mean", "rolling_variance")))


class Folding(Record):
    stored: Stored
    scale: Floats
    shift: Floats


class Statistics(RollingAverages):
    """One mini-batch's: `gain` is the scale over the deviation."""

    z: Tensor
    stored: Stored
    mean: Floats
    inverse_deviation: Floats
    gain: Floats
    per_value: float
    unbiasing: float


class Normalising(Record):
    statistics: Statistics
    y: Tensor
    activation: Activation


class Backward(Record):
    """`mean_delta` and `tilt` are what the mean and the variance take back from each delta."""

    statistics: Statistics
    delta: Tensor
    activation: Activation
    bias_gradient: Floats
    scale_gradient: Floats
    mean_delta: Floats
    tilt: Floats


def emit_folding(e: Emitter, channels: int) -> tuple[Floats, Floats]:
    """The scale and shift that inference applies, ready for the weights and the bias."""
    scale, shift = (e.floats(name, channels, persistent=True) for name in ("scale", "shift"))
    folding = Folding(Stored.of(e), scale, shift)
    e.prepare(Elementwise(fold_batch_norm, folding, Extent(1, 1, 1, channels)))
    return scale, shift


def emit_batch_norm(e: Emitter, z: Tensor, activation: Activation) -> None:
    statistics = _statistics(e, z)
    moments = add_moments, finish_moments, statistics, z.extent
    e.run(Sums(*moments, count=2, effort=3, locality=Locality(None), rebase=rebase_moments))
    y, arguments = e.output, Normalising(statistics, e.output, activation)
    e.run(
        Elementwise(
            batch_norm_forward, arguments, z.extent, effort=5, defines=y, locality=Locality(y)
        )
    )


def emit_batch_norm_backward(e: Emitter, z: Tensor, activation: Activation) -> None:
    """Turns `e.delta` into the delta of `z`, where it lies."""
    gradients = e.gradient("biases"), e.gradient("scales")
    shares = e.floats("mean delta", z.c), e.floats("tilt", z.c)
    arguments = Backward(_statistics(e, z), e.delta, activation, *gradients, *shares)
    passes = add_norm_gradients, finish_norm_gradients
    e.run(Sums(*passes, arguments, z.extent, count=2, effort=8, locality=Locality(None)))
    e.run(
        Elementwise(batch_norm_backward, arguments, z.extent, effort=10, locality=Locality(e.delta))
    )


def _statistics(e: Emitter, z: Tensor) -> Statistics:
    mean, inverse, gain = (e.floats(name, z.c) for name in ("mean", "inverse deviation", "gain"))
    unbiasing = z.pixels / max(1, z.pixels - 1)
    recent = e.gradient("rolling_mean"), e.gradient("rolling_variance")
    return Statistics(*recent, z, Stored.of(e), mean, inverse, gain, 1 / z.pixels, unbiasing)


@kernel
def fold_batch_norm(a: Folding, pixel: Pixel, c: Lanes) -> None:
    stored = a.stored
    scale = stored.scales[c] / sqrt(stored.rolling_variance[c] + EPSILON)
    a.scale[c] = scale
    a.shift[c] = stored.biases[c] - scale * stored.rolling_mean[c]


@kernel
def add_moments(a: Statistics, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    # Moments about one of the values do not cancel when the mean is far larger than the spread.
    offset = a.z[pixel.at, c] - a.z[origin, c]
    totals[0] += offset
    totals[1] += offset * offset


@device
def rebase_moments(a: Statistics, origin: int, pixels: int, c: Lanes, totals: Registers) -> None:
    shift, before = a.z[origin, c] - a.z[0, c], totals[0]
    totals[0] += real(pixels) * shift
    totals[1] += shift * (before + totals[0])


@kernel
def finish_moments(a: Statistics, c: Lanes, totals: Registers) -> None:
    stored, offset = a.stored, totals[0] * a.per_value
    mean, variance = a.z[0, c] + offset, maximum(0.0, totals[1] * a.per_value - offset * offset)
    inverse = 1 / sqrt(variance + EPSILON)
    a.mean[c], a.inverse_deviation[c], a.gain[c] = mean, inverse, stored.scales[c] * inverse
    a.recent_mean[c] += ROLLING_RATE * (mean - a.recent_mean[c])
    a.recent_variance[c] += ROLLING_RATE * (variance * a.unbiasing - a.recent_variance[c])


@kernel
def batch_norm_forward(a: Normalising, pixel: Pixel, c: Lanes) -> None:
    s = a.statistics
    x = (s.z[pixel.at, c] - s.mean[c]) * s.gain[c] + s.stored.biases[c]
    a.y[pixel.at, c] = activate(a.activation, x)


@device
def _centred_and_delta(a: Backward, pixel: int, c: Lanes) -> tuple[Vec, Vec]:
    """Computing the activation again is cheaper than reading it from memory."""
    s, activation = a.statistics, a.activation
    centred = s.z[pixel, c] - s.mean[c]
    x = centred * s.gain[c] + s.stored.biases[c]
    slope = slope_at(activation, x, activate(activation, x))
    return centred, a.delta[pixel, c] * slope


@kernel
def add_norm_gradients(a: Backward, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    centred, delta = _centred_and_delta(a, pixel.at, c)
    totals[0] += delta
    totals[1] += delta * centred


@kernel
def finish_norm_gradients(a: Backward, c: Lanes, totals: Registers) -> None:
    inverse, per_value = a.statistics.inverse_deviation[c], a.statistics.per_value
    a.bias_gradient[c] += totals[0]
    a.scale_gradient[c] += totals[1] * inverse
    a.mean_delta[c] = totals[0] * per_value
    a.tilt[c] = totals[1] * per_value * inverse * inverse


@kernel
def batch_norm_backward(a: Backward, pixel: Pixel, c: Lanes) -> None:
    centred, delta = _centred_and_delta(a, pixel.at, c)
    a.delta[pixel.at, c] = a.statistics.gain[c] * (delta - a.mean_delta[c] - centred * a.tilt[c])
