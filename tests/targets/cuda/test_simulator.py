"""The simulator catches planted faults, and its instructions follow their definitions."""

import numpy as np
import pytest

from numba_darknet.kernels.language import Buffer, Floats, device, lanes, real
from numba_darknet.kernels.records import Record
from numba_darknet.plan.memory import Demands, Memory
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cuda.words import (
    THREADS,
    barrier,
    swap_in_warp,
    thread_index,
    to_fp16_pairs,
    to_tf32,
)
from numba_darknet.targets.cuda_sim.simulator import KernelFault
from numba_darknet.targets.cuda_sim.target import SimulatedTarget

(
    NOTHING,
    NO_BARRIER,
    NO_SECOND_BARRIER,
    BEFORE_GLOBAL,
    PAST_SHARED,
    INTO_SLACK,
    MISALIGNED,
    SAME_OUTPUT,
    HALF_A_WARP,
    UNWRITTEN,
) = range(10)


class Job(Record):
    x: Floats
    y: Floats
    fault: int


@device
def mirror(job, block, shared):
    """Reverses each block's values through shared memory, and swaps neighbours."""
    thread, fault = thread_index(), job.fault
    at = block * THREADS + thread
    if fault != UNWRITTEN:
        shared[thread] = job.x[at - (1 if fault == BEFORE_GLOBAL else 0)]
    if fault != NO_BARRIER:
        barrier()
    value = shared[THREADS - thread - (0 if fault == PAST_SHARED else 1)]
    if fault != NO_SECOND_BARRIER:
        barrier()
    shared[thread] = real(0.0)
    if fault != HALF_A_WARP or thread & 16:
        value = swap_in_warp(value, 1)
    if fault == MISALIGNED:
        job.y[lanes(4, 2)] = value
    job.y[thread if fault == SAME_OUTPUT else at + (1 if fault == INTO_SLACK else 0)] = value


@device
def convert(job, block, shared):
    c = lanes(4, 4 * (block * THREADS + thread_index()))
    job.y[c] = to_fp16_pairs(job.x[c], -job.x[c]) if job.fault else to_tf32(job.x[c])


def run(entry, x, fault, blocks=2):
    job = Job(Floats(Buffer(x.size, True, x)), Floats(Buffer(x.size, True)), fault)
    launches = [Launch("planted", entry, job, blocks, scratch=THREADS)]
    memory = Memory(SimulatedTarget(), Demands([], launches, []))
    memory.program(launches).run()
    memory.read(job.y, y := np.empty_like(x))
    return y


X = np.arange(2 * THREADS, dtype=np.float32)


def test_threads_meet_at_barriers_and_swap_values():
    assert np.array_equal(run(mirror, X, NOTHING), X.reshape(2, -1, 2)[:, ::-1].ravel())


def test_shared_memory_starts_as_nan():
    assert np.isnan(run(mirror, X, UNWRITTEN)).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (NO_BARRIER, "races .* shared memory"),
        (NO_SECOND_BARRIER, "races .* shared memory"),
        (BEFORE_GLOBAL, r"outside its buffers \(block 0, thread 0, global"),
        (PAST_SHARED, r"outside its buffers \(block 0, thread 0, shared"),
        (INTO_SLACK, r"outside its buffers \(block 1, thread 127, global"),
        (MISALIGNED, "misaligned"),
        (SAME_OUTPUT, r"races .* \(block 1, thread 0, global"),
        (HALF_A_WARP, "part of a warp"),
    ],
)
def test_planted_faults_are_caught(fault, message):
    with pytest.raises(KernelFault, match=f"planted: .*({message})"):
        run(mirror, X, fault)


@device
def leave_early(job, block, shared):
    if thread_index() >= 96:
        return
    barrier()


def test_a_warp_that_misses_a_barrier_is_caught():
    with pytest.raises(KernelFault, match="part of a block"):
        run(leave_early, X, NOTHING)


def test_conversions_round_as_defined(rng):
    x = (rng.standard_normal(1024) * 10.0 ** rng.uniform(-9, 6, 1024)).astype(np.float32)
    x[:8] = 0, 1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, np.inf, 2**-25, 3 * 2**-25
    with np.errstate(over="ignore"):
        halves = np.stack([x, -x], axis=1).astype(np.float16)
    assert np.array_equal(run(convert, x, 1).view(np.uint16), halves.view(np.uint16).ravel())

    fraction, exponent = np.frexp(x.astype(float))
    nearest = np.ldexp(np.copysign(np.floor(np.abs(fraction) * 2**11 + 0.5), x), exponent - 11)
    assert np.array_equal(run(convert, x, 0), nearest)
