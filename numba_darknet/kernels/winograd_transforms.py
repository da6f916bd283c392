"""The transforms of Winograd's F(m, 3) along one axis, on registers that lie `step` apart.

A patch of m + 2 values and a filter of three each become m + 2 points, whose products become m
outputs. The points are the first of 0, 1, -1 and 2, and infinity. F(4, 3) takes 2/3 and 3/2 with
both signs, which halves the error of 1 and 2. Constant factors are shared out so that all points of
a patch or a filter are of similar size, since in 16 bits they have one unit.
"""

from numba_darknet.kernels.language import Registers, Vec, device

NEAR, FAR = 2 / 3, 3 / 2
# The reciprocal of each point's product of distances to the others.
NEAR_WEIGHT, FAR_WEIGHT = (1 / (2 * p**2 * (p**2 - p**-2)) for p in (NEAR, FAR))
# F(3, 3) divides a filter's points by these roots, and scales a patch's points at -1 and 2.
ROOT_3, ROOT_21, DAMPING, BOOST = 3**0.5, 21**0.5, 0.83, 2.2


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
    v[first + step], v[first + 2 * step] = upper - 2 * d1, (upper + 2 * lower) * DAMPING
    v[first + 3 * step] = odd * BOOST


@device
def spread_filter_3(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    near_sum, near_gap = _sum_and_gap(g0 + g2, g1)
    v[first], v[first + 4 * step] = g0, g2
    v[first + step], v[first + 2 * step] = near_sum * (-1 / ROOT_3), near_gap * (-1 / ROOT_3)
    v[first + 3 * step] = (g0 + 2 * g1 + 4 * g2) * (1 / ROOT_21)


@device
def collect_outputs_3(v: Registers, first: int, step: int) -> None:
    at_1, at_minus_1 = v[first + step] * (ROOT_3 / 2), v[first + 2 * step]
    near_sum, near_gap = _plus_and_minus(at_1, ROOT_3 / 6 / DAMPING, at_minus_1)
    far, weight = v[first + 3 * step], ROOT_21 / 6 / BOOST
    v[first] = near_sum + 0.5 * v[first] + weight * far
    v[first + step] = near_gap + 2 * weight * far
    v[first + 2 * step] = near_sum + 4 * weight * far + v[first + 4 * step]


@device
def spread_patch_4(v: Registers, first: int, step: int) -> None:
    d0, d1, d2 = v[first], v[first + step], v[first + 2 * step]
    d3, d4, d5 = v[first + 3 * step], v[first + 4 * step], v[first + 5 * step]
    near_even, near_odd = d4 - FAR * FAR * d2, d3 - FAR * FAR * d1
    far_even, far_odd = d4 - NEAR * NEAR * d2, d3 - NEAR * NEAR * d1
    v[first] = (near_even + d0) - NEAR * NEAR * d2
    v[first + 5 * step] = (d5 + d1) - (NEAR * NEAR + FAR * FAR) * d3
    v[first + step], v[first + 2 * step] = _plus_and_minus(near_even, NEAR, near_odd)
    v[first + 3 * step], v[first + 4 * step] = _plus_and_minus(far_even, FAR, far_odd)


@device
def spread_filter_4(v: Registers, first: int, step: int) -> None:
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    near = (g0 + NEAR * NEAR * g2) * NEAR_WEIGHT
    far = (g0 + FAR * FAR * g2) * (FAR * FAR * FAR_WEIGHT)
    v[first + step], v[first + 2 * step] = _plus_and_minus(near, NEAR * NEAR_WEIGHT, g1)
    v[first + 3 * step], v[first + 4 * step] = _plus_and_minus(
        far, FAR * FAR * FAR * FAR_WEIGHT, g1
    )
    v[first + 5 * step] = g2


@device
def collect_outputs_4(v: Registers, first: int, step: int) -> None:
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    v[first] = v[first] + near_sum + NEAR * NEAR * far_sum
    v[first + step] = (near_gap + far_gap) * NEAR
    v[first + 2 * step] = far_sum + NEAR * NEAR * near_sum
    v[first + 3 * step] = v[first + 5 * step] + NEAR * NEAR * NEAR * near_gap + FAR * far_gap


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
    """Four deltas become six points: but for factors, the transpose of `collect_outputs_4`."""
    d0, d1, d2, d3 = v[first], v[first + step], v[first + 2 * step], v[first + 3 * step]
    near = _plus_and_minus(d0 + NEAR * NEAR * d2, NEAR, d1 + NEAR * NEAR * d3)
    far = _plus_and_minus(d0 + FAR * FAR * d2, FAR, d1 + FAR * FAR * d3)
    v[first + step], v[first + 2 * step] = near
    v[first + 3 * step], v[first + 4 * step] = far
    v[first + 5 * step] = d3


@device
def collect_gradient_4(v: Registers, first: int, step: int) -> None:
    """Six points become three taps' gradients: likewise the transpose of `spread_filter_4`."""
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    near_sum, far_sum = near_sum * NEAR_WEIGHT, far_sum * FAR_WEIGHT
    v[first] = v[first] + near_sum + far_sum
    v[first + step] = near_gap * (NEAR * NEAR_WEIGHT) + far_gap * (FAR * FAR_WEIGHT)
    v[first + 2 * step] = v[first + 5 * step] + NEAR * NEAR * near_sum + FAR * FAR * far_sum


@device
def _plus_and_minus(a: Vec, factor: float, b: Vec) -> tuple[Vec, Vec]:
    return a + factor * b, a - factor * b


@device
def _sum_and_gap(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    return a + b, a - b
