"""One training iteration at a time, on batches that the caller supplies."""

import threading
from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from numba_darknet.formats.files import StrPath
from numba_darknet.system.forking import no_fork
from numba_darknet.training.engine import Engine


class Trainer:
    """Trains a network as Darknet does. `weights` may be a backbone, or None for a fresh start.

    `overrides` sets cfg keys: `{"momentum": 0.95, "yolo.jitter": 0.1, "12.stopbackward": 1}`.
    """

    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        seed: int = 0,
        precision: str = "fp32",
        workspace_mb: float | None = None,
        overrides: Mapping[str, object] | None = None,
    ) -> None:
        self._engine = Engine(
            cfg,
            weights,
            device=device,
            threads=threads,
            seed=seed,
            precision=precision,
            workspace_mb=workspace_mb,
            overrides=overrides,
        )
        self._turn = threading.Lock()

    def __repr__(self) -> str:
        cfg = str(self._engine.graph.path)
        return f"<Trainer {cfg!r}: iteration {self.iteration}, on {self._engine.target.name}>"

    @property
    def iteration(self) -> int:
        """The updates done so far, as the weights' count of rows seen tells."""
        return self._engine.iteration

    def learning_rate(self, iteration: int) -> float:
        """The rate of that update. The first update is iteration 1."""
        return self._engine.learning_rate(iteration)

    def step(self, x: ArrayLike, truth: ArrayLike | Sequence[ArrayLike]) -> float:
        """Every subdivision of one batch, then one update. Returns the loss that Darknet reports.

        A detector's `truth` has a (k, 5) array for each picture, of rows class, x, y, w, h.
        Otherwise it has a row for each row of `x`. Bad truth, or a loss or gradient that is not
        finite, raises DarknetError and changes nothing. After KeyboardInterrupt the step has been
        made whole or not at all, as `iteration` tells.
        """
        with no_fork, self._turn:
            return self._engine.step(x, truth)

    def save(self, path: StrPath) -> None:
        """Writes a Darknet .weights file. Weights that are not finite raise DarknetError."""
        with no_fork, self._turn:
            self._engine.save(path)
