"""The limit on the scratch memory that a kernel may use to be faster."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Option = TypeVar("Option")


@dataclass
class Workspace:
    """Launches run one after another and share their scratch, so the limit is for each alone."""

    limit: float = math.inf  # bytes
    used: int = 0  # the most bytes that a kernel got
    wanted: int = 0  # the most bytes that a kernel was refused
    refusals: int = 0

    def choose(self, options: Sequence[Option], floats: Callable[[Option], int]) -> Option:
        """The first option whose scratch fits. They come best first, and one must need none."""
        chosen = next(option for option in options if 4 * floats(option) <= self.limit)
        self.used = max(self.used, 4 * floats(chosen))
        if 4 * floats(options[0]) > self.limit:
            self.wanted = max(self.wanted, 4 * floats(options[0]))
            self.refusals += 1
        return chosen
