import os

import pytest

from numba_darknet.targets.cpu import machine, topology
from numba_darknet.targets.cpu.target import CpuTarget


def siblings(*cores):
    """Each core is its processors' numbers, and their list as Linux writes it."""
    path = "system/cpu/cpu{}/topology/thread_siblings_list"
    return {path.format(number): text for numbers, text in cores for number in numbers}


def server(cores):
    return siblings(*(((n, n + cores), f"{n},{n + cores}") for n in range(cores)))


def hybrid(fast, efficient):
    pairs = (((n, n + 1), f"{n}-{n + 1}") for n in range(0, 2 * fast, 2))
    atoms = range(2 * fast, 2 * fast + efficient)
    files = siblings(*pairs, *(((n,), str(n)) for n in atoms))
    return files | {"cpu_atom/cpus": f"{atoms[0]}-{atoms[-1]}"}


def arm(*capacities):
    return {f"system/cpu/cpu{n}/cpu_capacity": value for n, value in enumerate(capacities)}


@pytest.mark.parametrize(
    ("files", "allowed", "quota", "threads"),
    [
        pytest.param(server(32), range(64), None, 32, id="one thread a core"),
        pytest.param(server(1), range(2), None, 2, id="a small virtual machine keeps both"),
        pytest.param(server(3), range(6), None, 4, id="never fewer than four"),
        pytest.param(server(32), range(40, 52), None, 12, id="affinity to second hyper-threads"),
        pytest.param(server(32), [*range(6), *range(32, 38)], None, 6, id="affinity to pairs"),
        pytest.param(server(32), range(64), 10, 10, id="a quota"),
        pytest.param(hybrid(6, 4), range(16), None, 6, id="few efficiency cores"),
        pytest.param(hybrid(2, 8), range(12), None, 10, id="mostly efficiency cores"),
        pytest.param(hybrid(8, 16), range(32), 12, 8, id="too few of them within the quota"),
        pytest.param(hybrid(8, 16), range(16, 24), None, 8, id="only efficiency cores"),
        pytest.param(arm(*[380] * 4, *[1024] * 4), range(8), None, 4, id="big and little"),
        pytest.param(arm(*[300] * 2, *[870] * 5, 1024), range(8), None, 6, id="three sizes"),
        pytest.param({}, range(12), None, 12, id="a system that does not tell"),
    ],
)
def test_the_default_threads_follow_the_cores(
    files, allowed, quota, threads, tmp_path, monkeypatch
):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(topology, "DEVICES", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(allowed), raising=False)
    monkeypatch.setattr(machine, "cgroup_quota", lambda *paths: quota)
    assert CpuTarget().threads == threads
    assert CpuTarget(len(allowed)).threads == len(allowed)
