"""Sums over the GPUs of several processes, by NVIDIA's NCCL, called through ctypes."""

import ctypes
from contextlib import AbstractContextManager, suppress
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ubyte, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

LIBRARY = "libnccl.so.2"
NCCL_SUM, NCCL_FLOAT32 = 0, 7  # ncclSum and ncclFloat32 of nccl.h


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", c_ubyte * 128),)


PARAMETERS: dict[str, tuple[Any, ...]] = {
    "ncclGetUniqueId": (POINTER(UniqueId),),
    "ncclCommInitRank": (POINTER(c_void_p), c_int, UniqueId, c_int),
    "ncclAllReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p),
    "ncclCommDestroy": (c_void_p,),
}


class NcclError(RuntimeError):
    pass


def load_library() -> Any | None:
    """That of NVIDIA's wheel, else the system's, else None."""
    nvidia = find_spec("nvidia")
    folders = (nvidia.submodule_search_locations if nvidia else None) or []
    for name in *(str(Path(folder, "nccl", "lib", LIBRARY)) for folder in folders), LIBRARY:
        with suppress(OSError):
            return ctypes.CDLL(name)
    return None


class Nccl:
    def __init__(self, library: Any, context: AbstractContextManager[Any], stream: int) -> None:
        """Within `context`, the GPU is current. Sums take their turn on `stream`."""
        self._library, self._context, self._stream = library, context, stream
        self._communicator = c_void_p()

    def new_id(self) -> bytes:
        """One process makes it, and all `join` with it."""
        unique = UniqueId()
        self._call("ncclGetUniqueId", ctypes.byref(unique))
        return bytes(unique)

    def join(self, unique: bytes, rank: int, size: int) -> None:
        handle = ctypes.byref(self._communicator)
        self._call("ncclCommInitRank", handle, size, UniqueId.from_buffer_copy(unique), rank)

    def add_up(self, address: int, floats: int) -> None:
        where = self._communicator, self._stream
        self._call("ncclAllReduce", address, address, floats, NCCL_FLOAT32, NCCL_SUM, *where)

    def leave(self) -> None:
        self._call("ncclCommDestroy", self._communicator)

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library, name)
        function.argtypes, function.restype = PARAMETERS[name], c_int
        with self._context:
            status = function(*arguments)
        if status:
            describe = self._library.ncclGetErrorString
            describe.argtypes, describe.restype = (c_int,), c_char_p
            raise NcclError(f"{name} failed: {describe(status).decode(errors='replace')}")
