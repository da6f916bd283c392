"""Machine code for the words of the kernel language, shared by all targets.

Importing this package imports Numba, so targets do it only when a kernel is not in their cache.
"""

from numba_darknet.targets.lowering import arithmetic, loops, memory, records

__all__ = ["arithmetic", "loops", "memory", "records"]
