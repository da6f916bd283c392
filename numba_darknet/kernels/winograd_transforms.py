"""The transforms of Winograd's F(m, 3) along one axis, on registers that lie `step` apart.

A patch of m + 2 values and a filter of three each become m + 2 points, whose products become m
outputs. The points are the first of 0, 1, -1, 2 and -2, and infinity. That keeps the error near
1e-6 of the result. The factors are shared out so that a filter's points are of similar size, since
in 16 bits they have one scale.
"""

from numba_darknet.kernels.language import Registers, Vec, device


@device
def spread_patch_2(v: Registers, first: int, step: int) -> None:
    d0, d1, d2, d3 = v[first], v[first + step], v[first + 2 * step], v[first + 3 * step]
    v[first], v[first + 3 * step] = d0 - d2, d3 - d1
    v[first + step], v[first + 2 * step] = _sum_and_gap(d2, d1)


@device
def spread_filter_2(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    v[first + step], v[first + 2 * step] = _sum_and_gap((g0 + g2) * 0.5, g1 * 0.5)
    v[first + 3 * step] = g2


@device
def collect_outputs_2(v: Registers, first: int, step: int) -> None:
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    v[first], v[first + step] = v[first] + near_sum, near_gap + v[first + 3 * step]


@device
def spread_patch_3(v: Registers, first: int, step: int) -> None:
    d0, d1, d2 = v[first], v[first + step], v[first + 2 * step]
    d3, d4 = v[first + 3 * step], v[first + 4 * step]
    odd, upper, lower = d3 - d1, d3 - d2, d1 - d2
    v[first], v[first + 4 * step] = 2 * (d0 - d2) + odd, (d4 - d2) - 2 * odd
    v[first + step], v[first + 2 * step] = upper - 2 * d1, upper + 2 * lower
    v[first + 3 * step] = odd


@device
def spread_filter_3(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    near_sum, near_gap = _sum_and_gap(g0 + g2, g1)
    v[first], v[first + 4 * step] = g0 * 0.5, g2
    v[first + step], v[first + 2 * step] = near_sum * -0.5, near_gap * (-1 / 6)
    v[first + 3 * step] = (g0 + 2 * g1 + 4 * g2) * (1 / 6)


@device
def collect_outputs_3(v: Registers, first: int, step: int) -> None:
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far = v[first + 3 * step]
    v[first], v[first + step] = v[first] + near_sum + far, near_gap + 2 * far
    v[first + 2 * step] = near_sum + 4 * far + v[first + 4 * step]


@device
def spread_patch_4(v: Registers, first: int, step: int) -> None:
    d0, d1, d2 = v[first], v[first + step], v[first + 2 * step]
    d3, d4, d5 = v[first + 3 * step], v[first + 4 * step], v[first + 5 * step]
    even, odd = d4 - 4 * d2, d3 - 4 * d1
    near, far = d4 - d2, d3 - d1
    v[first], v[first + 5 * step] = 4 * d0 + (d4 - 5 * d2), 4 * d1 + (d5 - 5 * d3)
    v[first + step], v[first + 2 * step] = even + odd, even - odd
    v[first + 3 * step], v[first + 4 * step] = near + 2 * far, near - 2 * far


@device
def spread_filter_4(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    near, far = (g0 + g2) * (-1 / 6), g0 * (1 / 24) + g2 * (1 / 6)
    v[first], v[first + 5 * step] = g0 * 0.25, g2 * 0.25
    v[first + step], v[first + 2 * step] = near - g1 * (1 / 6), near + g1 * (1 / 6)
    v[first + 3 * step], v[first + 4 * step] = far + g1 * (1 / 12), far - g1 * (1 / 12)


@device
def collect_outputs_4(v: Registers, first: int, step: int) -> None:
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    v[first] = v[first] + near_sum + far_sum
    v[first + step], v[first + 2 * step] = near_gap + 2 * far_gap, near_sum + 4 * far_sum
    v[first + 3 * step] = near_gap + 8 * far_gap + 4 * v[first + 5 * step]


@device
def spread_strided_patch(v: Registers, first: int, step: int) -> None:
    """With stride 2, the outer taps are F(3, 2) on the even values. The middle meets the odd."""
    d0, d2, d4, d6 = v[first], v[first + 2 * step], v[first + 4 * step], v[first + 6 * step]
    v[first], v[first + 6 * step] = d0 - d4, d6 - d2
    v[first + 2 * step], v[first + 4 * step] = _sum_and_gap(d4, d2)


@device
def spread_strided_filter(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    v[first + 2 * step], v[first + 4 * step] = _sum_and_gap(g0 * 0.5, g2 * 0.5)
    v[first + 3 * step], v[first + 5 * step], v[first + 6 * step] = g1, g1, g2


@device
def collect_strided_outputs(v: Registers, first: int, step: int) -> None:
    near_sum, near_gap = _sum_and_gap(v[first + 2 * step], v[first + 4 * step])
    v[first] = v[first] + v[first + step] + near_sum
    v[first + step] = v[first + 3 * step] + near_gap
    v[first + 2 * step] = v[first + 5 * step] + v[first + 6 * step] + near_sum


@device
def spread_deltas_4(v: Registers, first: int, step: int) -> None:
    """Four deltas become six points: the transpose of `collect_outputs_4`, but for its 4."""
    d0, d1, d2, d3 = v[first], v[first + step], v[first + 2 * step], v[first + 3 * step]
    v[first + step], v[first + 2 * step] = _sum_and_gap(d0 + d2, d1 + d3)
    v[first + 3 * step], v[first + 4 * step] = _sum_and_gap(d0 + 4 * d2, 2 * d1 + 8 * d3)
    v[first + 5 * step] = d3


@device
def collect_gradient_4(v: Registers, first: int, step: int) -> None:
    """Six points become three taps' gradients: the transpose of `spread_filter_4`, likewise."""
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    v[first] = v[first] * 0.25 - near_sum * (1 / 6) + far_sum * (1 / 24)
    v[first + step] = far_gap * (1 / 12) - near_gap * (1 / 6)
    v[first + 2 * step] = (far_sum - near_sum) * (1 / 6) + v[first + 5 * step]


@device
def _sum_and_gap(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    return a + b, a - b
