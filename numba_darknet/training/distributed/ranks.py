"""The processes that share a run: this one alone, or those that an MPI launcher started."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.topology import default_threads

INSTALL_EXTRA = 'In the project\'s folder, run: pip install ".[mpi]"'
_SPINNING_SECONDS, _NAP_SECONDS = 1e-3, 2e-4
_SECONDS_FOR_LAST_WORDS = 0.3  # an abort can overtake what the launcher has yet to pass on

Value = TypeVar("Value")
Error = TypeVar("Error", bound=BaseException)


class Ranks:
    """This one is alone. With others, all must make the same calls in the same order."""

    rank, size = 0, 1
    local_rank, local_size = 0, 1  # among those on this machine

    @property
    def leads(self) -> bool:
        """Whether this is the one that writes and speaks."""
        return self.rank == 0

    def cores(self) -> int:
        return usable_cores()

    def share(self, count: int) -> range:
        """This rank's part of `count` things. The parts follow each other in the ranks' order."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value."""
        return [value]

    def broadcast(self, value: Value) -> Value:
        """The leader's value."""
        return value

    def add_up(self, values: NDArray[np.float32]) -> None:
        """Replaces the values by their sums over all ranks."""

    def unanimous(self, error: Error) -> Error:
        """Marks an error that every rank is about to raise, so that none is left waiting."""
        return error

    @contextmanager
    def together(self) -> Iterator[None]:
        """For work that needs no other rank. If it is refused on one, all raise that error."""
        own = None
        try:
            yield
        except DarknetError as error:
            own = error
        for rank, fault in enumerate(self.gather(own)):
            if fault is not None:
                raise self.unanimous(DarknetError(f"On rank {rank}: {fault}") if rank else fault)

    def by_leader(self, work: Callable[[], Value]) -> Value:
        """The leader works, and all get its result or its error."""
        result: Any = None
        with self.together():
            result = work() if self.leads else None
        return self.broadcast(result)  # type: ignore[no-any-return]

    @contextmanager
    def as_one_job(self) -> Iterator[None]:
        """An error of one rank alone ends them all."""
        yield


ALONE = Ranks()


class MpiRanks(Ranks):
    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD
        self.rank, self.size = self._world.rank, self._world.size
        machine = self._world.Split_type(mpi.COMM_TYPE_SHARED, key=self.rank)
        self.local_rank, self.local_size = machine.rank, machine.size
        allowed = getattr(os, "sched_getaffinity", lambda _: None)(0)
        self._on_the_same_cores: int = machine.allgather(allowed).count(allowed)
        self._raised_by_all: BaseException | None = None

    def cores(self) -> int:
        return max(1, default_threads() // self._on_the_same_cores)

    def gather(self, value: Value) -> list[Value]:
        self._meet()
        return list(self._world.allgather(value))

    def broadcast(self, value: Value) -> Value:
        sent: Value = self._world.bcast(value)
        return value if self.leads else sent

    def add_up(self, values: NDArray[np.float32]) -> None:
        self._meet()
        self._world.Allreduce(self._mpi.IN_PLACE, values)

    def unanimous(self, error: Error) -> Error:
        self._raised_by_all = error
        return error

    @contextmanager
    def as_one_job(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if error is self._raised_by_all:
                raise
            if isinstance(error, DarknetError):
                print(f"Error on rank {self.rank}: {error}", file=sys.stderr, flush=True)
            elif not isinstance(error, KeyboardInterrupt):
                traceback.print_exc()
            time.sleep(_SECONDS_FOR_LAST_WORDS)
            self._world.Abort(130 if isinstance(error, KeyboardInterrupt) else 1)

    def _meet(self) -> None:
        """Waits in Python: MPI would spin on a core that the loader can use, deaf to signals."""
        barrier, start = self._world.Ibarrier(), time.monotonic()
        while not barrier.Test():
            if time.monotonic() - start > _SPINNING_SECONDS:
                time.sleep(_NAP_SECONDS)


class _Launcher(NamedTuple):
    name: str
    size: str  # the variable in which it tells how many processes it has started
    sign: str = ""  # another that it sets, where `size` alone could be anybody's
    remedy: str = "Start the processes with mpiexec."


_OWN_MPIEXEC = "Use the launcher that belongs to the MPI library which mpi4py loads."
_PMI_PLUGIN = "Give srun a PMI plug-in, such as --mpi=pmix or --mpi=pmi2, or use mpiexec."
_MPI_LAUNCHERS = [
    _Launcher("mpiexec", size, remedy=_OWN_MPIEXEC)
    for size in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
]
# An mpiexec may run inside any of these, so its own count comes first.
_LAUNCHERS = [
    *_MPI_LAUNCHERS,
    _Launcher("torchrun", "WORLD_SIZE", "RANK"),
    _Launcher("flux", "FLUX_JOB_SIZE", "FLUX_TASK_RANK"),
    _Launcher("jsrun", "JSM_NAMESPACE_SIZE"),
    # Not SLURM_NTASKS: the one process that runs a batch script has that too.
    _Launcher("srun", "SLURM_STEP_NUM_TASKS", remedy=_PMI_PLUGIN),
]


def _launch() -> tuple[_Launcher, int] | None:
    """The launcher that started this process, and how many it started."""
    for launcher in _LAUNCHERS:
        size = os.environ.get(launcher.size, "")
        if size.isdecimal() and (launcher.sign or launcher.size) in os.environ:
            return launcher, int(size)
    return None


def is_launched() -> bool:
    """Whether this process is a rank already, or one of several tasks."""
    launch = _launch()
    return launch is not None and (launch[0] in _MPI_LAUNCHERS or launch[1] > 1)


@cache
def world() -> Ranks:
    """Tasks that cannot find each other are refused: each would train alone, into one folder."""
    if (launch := _launch()) is None or launch[1] <= 1:
        return ALONE
    (launcher, size), place = launch, Place(launch[0].name)
    apart = (
        f"For separate runs, set {launcher.size}=1 in each process, and give each its own --out."
    )
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = f"{size} processes were started, but MPI cannot be loaded: {error}."
        raise place.error(cause, f"{INSTALL_EXTRA}\n{apart}") from None
    if MPI.COMM_WORLD.size != size:
        cause = f"{size} processes were started, but MPI counts {MPI.COMM_WORLD.size}."
        raise place.error(cause, f"{launcher.remedy} {apart}")
    return MpiRanks(MPI)
