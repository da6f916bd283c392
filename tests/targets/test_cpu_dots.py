"""Each dot instruction's model against its definition, and the instruction against its model."""

import platform
import re
from fractions import Fraction

import numpy as np
import pytest
from support.convolutions import force
from support.dot_instructions import planned, runs_here

from numba_darknet.kernels.language import Floats, Width, device, lanes
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.winograd import F4
from numba_darknet.targets.cpu import dots, host
from numba_darknet.targets.cpu.dots import ALL_DOTS, MODELLED
from numba_darknet.targets.cpu.machine import describe
from numba_darknet.targets.cpu.target import CpuTarget
from numba_darknet.targets.cpu.words import dot, store_narrow

COUNT = 4096
each_dot = pytest.mark.parametrize("kind", ALL_DOTS, ids=lambda kind: kind.instruction)


class Operands(Record):
    name: str
    totals: Floats
    source: Floats
    weights: Floats
    width: Width
    step: Fixed


@device
def multiply_all(a):
    for first in range(0, COUNT, a.step):
        c = lanes(a.width, first)
        a.totals[c] = dot(a.name, a.totals[c], a.source[c], a.weights[c])


@device
def round_all(a):
    for first in range(0, COUNT, a.step):
        c = lanes(a.width, first)
        store_narrow(a.name, a.totals, c, a.source[c])


def run(body, name, totals, source, weights):
    totals, width = totals.copy(), host.vector_width()
    host.run(body, Operands(name, *map(Floats, (totals, source, weights)), width, width.lanes))
    return totals


def operands(kind, rng):
    """Random numbers of every size, after all pairs of the extreme integers."""
    if kind.weight == "bf16":
        sizes = (COUNT,), (COUNT, 2), (COUNT, 2)
        totals, *pairs = (
            (rng.standard_normal(size) * 2.0 ** rng.integers(-12, 12, size)).astype(np.float32)
            for size in sizes
        )
        return totals, *((pair.view(np.uint32) >> 16).astype(np.uint16) for pair in pairs)
    arrays = []
    for number, extremes in (kind.source, [0, 0, 1, 1]), (kind.weight, [0, 1, 0, 1]):
        limits = np.iinfo(number)
        values = rng.integers(limits.min, limits.max, (COUNT, kind.count), number, endpoint=True)
        values[:4] = np.array([limits.min, limits.max])[extremes, None]
        arrays.append(values)
    return rng.integers(-(2**31), 2**31, COUNT, np.int32), *arrays


def to_float32(exact, to_odd):
    """Of the float32 neighbours of a fraction, the nearer (or at a tie the even), or the odd."""
    near = np.float32(float(exact))
    if Fraction(float(near)) == exact:
        return near
    other = np.nextafter(near, np.float32(np.inf if exact > Fraction(float(near)) else -np.inf))
    if to_odd:
        return near if near.view(np.uint32) & 1 else other
    return min(near, other, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(np.uint32) & 1))


def by_definition(kind, totals, source, weights):
    if kind.weight != "bf16":
        products = source.astype(np.int64) * weights
        if kind is dots.PMADDUBSW:
            products = products.reshape(-1, 2, 2).sum(axis=2).clip(-32768, 32767)
        return (totals + products.sum(axis=1)).astype(np.int32)
    source, weights = ((x.astype(np.uint32) << 16).view(np.float32) for x in (source, weights))

    def add(a, b):
        return to_float32(Fraction(float(a)) + Fraction(float(b)), to_odd=kind is dots.BFDOT)

    return np.array(
        [
            add(total, add(low, high)) if kind is dots.BFDOT else add(add(total, high), low)
            for total, (low, high) in zip(totals, source * weights, strict=True)
        ]
    )


@each_dot
def test_a_model_follows_its_instructions_definition(kind, rng):
    values = operands(kind, rng)
    modelled = run(multiply_all, kind.marked(MODELLED).instruction, *values)
    np.testing.assert_array_equal(modelled, by_definition(kind, *values))


@each_dot
def test_an_instruction_gives_its_models_bits(kind, rng):
    if not runs_here(kind):
        pytest.skip(f"this processor has no {kind.instruction}")
    values = operands(kind, rng)
    real, modelled = (
        run(multiply_all, one.instruction, *values) for one in (kind, kind.marked(MODELLED))
    )
    assert real.tobytes() == modelled.tobytes()


@pytest.mark.parametrize("number", ["bf16", "int16", "uint8", "int8"])
def test_numbers_round_to_the_nearest_and_ties_to_even(number, rng):
    if number == "bf16":
        source = rng.uniform(1, 2, COUNT).astype(np.float32)
        source[:256] = 1 + np.arange(256) / 256
        expected = (np.rint(source * 128.0) / 128).astype(np.float32).view(np.uint32) >> 16
    else:
        limits = np.iinfo(number)
        source = (rng.integers(4 * limits.min, 4 * limits.max, COUNT) / 4).astype(np.float32)
        expected = np.rint(source)
    blank = np.zeros(COUNT, np.uint16 if number == "bf16" else number)
    np.testing.assert_array_equal(run(round_all, number, blank, source, source), expected)


AVX512 = "+avx2,+fma,+avx512f,+avx512vl,+avx512bw,+avx512dq"
PROCESSORS = {
    "znver4": (f"{AVX512},+avx512vnni,+avx512bf16,+sse4a", ["vdpbf16ps", "vpdpwssd", "vpdpbusd"]),
    "cascadelake": (f"{AVX512},+avx512vnni", ["vpdpwssd", "vpdpbusd"]),
    "skylake-avx512": (AVX512, ["pmaddwd", "pmaddubsw"]),
    "alderlake": ("+avx2,+fma,+avxvnni", ["vpdpwssd", "vpdpbusd"]),
    "haswell": ("+avx2,+fma", ["pmaddwd", "pmaddubsw"]),
    "nehalem": ("+ssse3,+sse4.2", ["pmaddwd", "pmaddubsw"]),
    "cortex-a72": ("+neon", []),
    "cortex-a76": ("+neon,+dotprod", ["sdot"]),
    "neoverse-n2": ("+neon,+dotprod,+bf16", ["bfdot", "sdot"]),
}


def processor(name):
    features = PROCESSORS[name][0]
    return describe(f"{'aarch64' if 'neon' in features else 'x86_64'}-linux-gnu", name, features)


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_processor_is_offered_its_own_instructions(name):
    assert [kind.instruction for kind, _ in processor(name).dots] == PROCESSORS[name][1]


on_linux = pytest.mark.skipif(platform.system() != "Linux", reason="LLVM may lack the targets")
NETWORK = (
    "[net]\nwidth=24\nheight=20\nchannels=3\n[conv]\nfilters=64\nactivation=leaky\n"
    "[conv]\nfilters=96\nsize=3\npad=1\nactivation=leaky\n"
)
RANGES = {1: np.repeat(np.float32([[-1], [1]]), 64, axis=1)}


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(("precision", "instruction"), [("half", "tdpbf16ps"), ("int8", "tdpbusd")])
def test_a_processor_with_amx_multiplies_on_its_tiles(tmp_path, precision, instruction):
    from numba_darknet.targets.cpu.codegen import assembly

    features = f"{AVX512},+avx512vnni,+avx512bf16,+amx-tile,+amx-bf16,+amx-int8"
    machine, cfg = describe("x86_64-linux-gnu", "sapphirerapids", features), tmp_path / "net.cfg"
    cfg.write_text(NETWORK.replace("size=3", "size=5"))
    plan = planned(cfg, None, CpuTarget(1, machine, precision), 1, RANGES)
    (launch,) = (one for one in plan.forward if one.name.endswith("amx"))
    text = assembly(launch.variant, machine)
    used = re.findall(rf"{instruction}\s+%tmm(\d), %tmm(\d), %tmm(\d)", text)
    assert used == [("6", "4", "0"), ("7", "4", "1"), ("6", "5", "2"), ("7", "5", "3")]
    steps = set(re.findall(r"ldtilecfg|tileloadd|tilestored|tilerelease", text))
    assert steps == {"ldtilecfg", "tileloadd", "tilestored", "tilerelease"}


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    ("name", "index"),
    [
        (name, index)
        for name, (_, offered) in PROCESSORS.items()
        if name != "cascadelake"
        for index in range(len(offered))
    ],
)
def test_each_processor_keeps_a_narrow_tile_in_its_registers(tmp_path, monkeypatch, name, index):
    from numba_darknet.targets.cpu.codegen import assembly

    machine, cfg = processor(name), tmp_path / "net.cfg"
    kind = machine.dots[index][0]
    cfg.write_text(NETWORK)
    for method in [None, F4] if kind.dynamic else [None]:
        force(monkeypatch, method, kind)
        plan = planned(cfg, None, CpuTarget(1, machine, "int8"), 1, RANGES)
        (launch,) = (one for one in plan.forward if one.numbers == kind.weight)
        tile = launch.job.points.tile if method else launch.job.factors.tile
        text = assembly(launch.variant, machine)
        loops = re.findall(r"\n(\.LBB\w+):((?:\n\t.*)*?\n\t[jb]\S*\t\1)\n", text)
        loop = max((body for _, body in loops), key=lambda body: body.count(kind.instruction))
        assert loop.count(kind.instruction) == tile.rows * tile.columns // machine.width.lanes
        assert not re.search(r"[xyz]mm.*\(%rsp\)|\(%rsp\).*[xyz]mm|q\d+, \[sp", loop)
        assert "trunc" not in text, "rounding needs no library"
