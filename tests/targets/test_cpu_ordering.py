"""Hand-overs between threads acquire and release. Neither x86 nor an emulator would miss that."""

import ast
import inspect
import platform
import re

import pytest

from numba_darknet.targets.cpu import replay
from numba_darknet.targets.cpu.machine import describe
from numba_darknet.targets.cpu.pool import REPLAY

SIGNALS = {"GATE", "GENERATION", "RINGS", "DONE", "DRAINED", "FINISHED"}
SOURCE = ast.parse(inspect.getsource(replay))


def calls(name):
    nodes = (node for node in ast.walk(SOURCE) if isinstance(node, ast.Call))
    return [node for node in nodes if ast.unparse(node.func) == name]


def test_a_signal_is_touched_only_atomically_once_the_gate_is_open():
    (opening,) = (call for call in calls("fetch_add") if ast.unparse(call.args[1]) == "OPEN")
    (lead,) = (node for node in SOURCE.body if getattr(node, "name", "") == "_lead")
    plain = [
        node
        for node in ast.walk(SOURCE)
        if isinstance(node, ast.Subscript)
        and {*re.findall(r"\w+", ast.unparse(node))} & {*SIGNALS, "TABLE", "counter"}
    ]
    assert plain, "the leader resets some"
    for node in plain:
        assert isinstance(node.ctx, ast.Store), ast.unparse(node)
        assert lead.lineno < node.lineno < opening.lineno, ast.unparse(node)


@pytest.mark.skipif(platform.system() != "Linux", reason="other systems' LLVM may lack the targets")
@pytest.mark.parametrize(
    ("name", "features", "addition"),
    [("cortex-a72", "+neon", ["ldaxr", "stlxr"]), ("cortex-a76", "+neon,+lse", ["ldaddal"])],
)
def test_on_arm_each_addition_acquires_and_releases_and_each_look_acquires(
    name, features, addition
):
    from numba_darknet.targets.cpu.codegen import assembly

    text = assembly(REPLAY, describe("aarch64-unknown-linux-gnu", name, features))
    atomic = re.findall(r"\n\t((?:ld|st)(?:a?l?x[rp]|add|set|clr|eor)\w*|swp\w*|cas\w*)\t", text)
    count = len(atomic) // len(addition)
    assert sorted(atomic) == sorted(addition * count), "no weaker form"
    # Inlining makes more of them, never fewer.
    assert count >= len(calls("fetch_add")) > 0
    assert len(re.findall(r"\n\tldap?r\t", text)) >= len(calls("peek")) > 0
