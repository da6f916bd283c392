"""A training's log lines and charts, as Darknet's three trainers give them."""

import math
import re
from pathlib import Path

from rich.console import Console

from numba_darknet import zoo
from numba_darknet.cli.train_display import TrainingDisplay, rate_text
from numba_darknet.errors import DarknetError, Place, without_warnings
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.files import atomic_write
from numba_darknet.formats.lists import scan_list
from numba_darknet.formats.outputs import is_replaceable
from numba_darknet.model.model import read_graph
from numba_darknet.training.history import MAP, TOP1, Record

_FEWEST_BETWEEN_VALIDATIONS = 100


class DarknetDisplay(TrainingDisplay):
    def __init__(self, log: Console, cfg: Path, unit: str, overwrite: bool) -> None:
        super().__init__(log, unit=unit)
        self._overwrite = overwrite
        self._charts = Path("chart.png"), Path(f"chart_{cfg.stem}.png")
        self._epoch = math.inf

    def counted(self, rows: int) -> None:
        self._epoch = rows

    def charted(self, chart: Path) -> None:
        if self._metric not in (MAP, TOP1):
            return  # Darknet draws none for a text
        for copy in self._charts:
            if not (self._overwrite or is_replaceable(copy)):
                Place(copy).warn(f"nd did not write this file, so it stays; the chart is {chart}.")
                continue
            try:
                with atomic_write(copy, durable=False, marked=True) as file:
                    file.write(chart.read_bytes())
            except DarknetError:  # no reason to end a training
                Place(copy).warn(f"it cannot be written; the chart is {chart}.")

    def _step_line(self, record: Record, hours_left: float) -> str:
        if self._metric == MAP:
            return super()._step_line(record, hours_left)
        seen = record.iteration * self._batch
        figures = (
            f"{record.loss:f}, {record.average_loss:f} avg, "
            f"{rate_text(record.learning_rate)} rate, {record.seconds:f} seconds"
        )
        if self._metric == TOP1:
            return (
                f"{record.iteration}, {seen / self._epoch:.3f}: {figures}, "
                f"{seen} images, {hours_left:f} hours left"
            )
        return f"{record.iteration}: {figures}, {seen / self._epoch:f} epochs"

    def _score_line(self, iteration: int, score: float) -> str:
        usual = super()._score_line(iteration, score)
        if self._metric == MAP:
            return f"{usual}\n mean_average_precision (mAP@0.50) = {score:f} "
        return f" accuracy top1 = {score:f} " if self._metric == TOP1 else usual


def iterations_in(epochs: str, data: Path, cfg: Path, batch: int | None) -> int:
    """What -mAP_epochs comes to."""
    if not re.fullmatch("[0-9]{1,9}", epochs):
        raise Place(f"-mAP_epochs {epochs}").error(
            "this is not a whole number.", "Write it like 4."
        )
    with without_warnings():
        pictures, _ = scan_list(read_data(data).require("train"), data.parent)
        rows = batch or read_graph(zoo.resolve_paths(cfg).cfg).net.rows_per_update
    return max(_FEWEST_BETWEEN_VALIDATIONS, int(epochs) * len(pictures) // rows)
