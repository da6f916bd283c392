"""What schedules need to know of a GPU."""

from dataclasses import dataclass

# Architectures are compute capabilities without the dot.
OLDEST = 60
OLDEST_FOR_CUDA_13 = 75
OLDEST_WITH_TENSOR_CORES = 80


@dataclass(frozen=True)
class Chip:
    name: str
    architecture: int
    multiprocessors: int
