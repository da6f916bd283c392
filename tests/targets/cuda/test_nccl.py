"""Two ranks on two stand-in GPUs, with a stand-in for NCCL that has its C signatures."""

import ctypes
from contextlib import nullcontext

import numpy as np
import pytest

from numba_darknet.errors import DarknetWarning
from numba_darknet.targets.cuda import nccl
from numba_darknet.training.distributed import exchange
from numba_darknet.training.distributed.ranks import Ranks
from numba_darknet.training.engine import Engine
from numba_darknet.training.snapshot import take_snapshot

UNIQUE = bytes(range(128))


class StandInNccl:
    """A sum waits on its stream, and when its turn comes, works the other's stream up to it."""

    def __init__(self, driver):
        self.driver, self.ranks, self.sums, self.status = driver, {}, [], 0
        self.ncclGetErrorString = lambda status: b"invalid usage"
        for name, parameters in nccl.PARAMETERS.items():
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *parameters)
            setattr(self, name, prototype(getattr(self, "_" + name.removeprefix("nccl"))))

    def _GetUniqueId(self, out):
        ctypes.memmove(out, UNIQUE, len(UNIQUE))
        return 0

    def _CommInitRank(self, out, size, unique, rank):
        out[0] = 100 + rank
        self.ranks[100 + rank] = size, bytes(unique), self.driver and self.driver.contexts[-1][0]
        return self.status

    def _AllReduce(self, source, target, count, kind, operation, communicator, stream):
        values = np.ctypeslib.as_array((ctypes.c_float * count).from_address(source))
        own = {"values": values, "stream": self.driver.objects[stream], "arrived": False}
        self.sums.append(own)
        own["stream"].append(lambda: self._arrive(own))
        return (target, kind, operation, communicator in self.ranks) != (source, 7, 0, True)

    def _arrive(self, own):
        own["arrived"] = True
        (other,) = (one for one in self.sums if one is not own)
        if other["arrived"]:
            own["values"][:] = other["values"][:] = own["values"] + other["values"]
        while not other["arrived"]:
            other["stream"].popleft()()

    def _CommDestroy(self, communicator):
        return self.ranks.pop(communicator, None) is None


class OneOfTwo(Ranks):
    size = 2

    def __init__(self, rank):
        self.rank = rank

    def gather(self, value):
        return [value, value]

    def broadcast(self, value):
        return value if self.leads else UNIQUE


@pytest.mark.slow
def test_two_gpus_make_the_update_of_one_processor(stand_in, small_cfg, rng, monkeypatch):
    library = StandInNccl(stand_in(cards=(("first", 90), ("second", 90))))
    monkeypatch.setattr(exchange, "load_library", lambda: library)
    overrides = {"batch": 4, "subdivisions": 2}
    alone = Engine(small_cfg, device="cpu", overrides=overrides)
    trainers = first, second = [
        Engine(small_cfg, device=f"cuda:{rank}", overrides=overrides, ranks=OneOfTwo(rank))
        for rank in range(2)
    ]
    graph = alone.model.graph
    x = rng.random((4, *graph.input), np.float32)
    truth = rng.random((4, graph.nodes[-1].shape.size), np.float32)
    alone.step(x, truth)

    with exchange.exchanging(first), exchange.exchanging(second):
        assert library.ranks == {100: (2, UNIQUE, "first"), 101: (2, UNIQUE, "second")}
        add_up = first.exchange.add_up

        def add_up_while_the_other_steps():
            add_up()
            second.step(x[2:], truth[2:])

        first.exchange = first.exchange._replace(add_up=add_up_while_the_other_steps)
        first.step(x[:2], truth[:2])
        for trainer in trainers:
            ours, expected = take_snapshot(trainer), take_snapshot(alone)
            assert set(ours) == set(expected)
            for name, array in expected.items():
                np.testing.assert_allclose(ours[name], array, rtol=1e-4, atol=1e-5, err_msg=name)
    assert library.ranks == {}


def test_without_a_working_nccl_gradients_pass_through_the_host_with_a_warning():
    with pytest.warns(DarknetWarning, match="not installed"):
        assert exchange.joined(None, OneOfTwo(0)) is None
    library = StandInNccl(None)
    library.status = 5
    with pytest.warns(DarknetWarning, match="ncclCommInitRank failed: invalid usage"):
        assert exchange.joined(nccl.Nccl(library, nullcontext(), 0), OneOfTwo(0)) is None
