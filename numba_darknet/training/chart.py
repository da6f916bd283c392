"""chart.png: loss, validation score and learning rate against the iteration."""

import math
from collections.abc import Sequence
from pathlib import Path

from numba_darknet.plots.charts import Panel, round_ticks, save_panels
from numba_darknet.training.history import History, Metric, Record

_MOST_POINTS = 1500


def save_chart(path: Path, history: History, last_iteration: int) -> None:
    panels = _panels(history.records, history.metric)
    save_panels(path, panels, last_iteration, round_ticks(max(last_iteration, 5)))


def _panels(records: Sequence[Record], metric: Metric) -> list[Panel]:
    shown = [*records[:: 1 + len(records) // _MOST_POINTS], records[-1]]
    losses = [(record.iteration, record.loss) for record in shown if record.loss > 0]
    averages = [(r.iteration, r.average_loss) for r in shown if r.average_loss > 0]
    rates = [(record.iteration, record.learning_rate) for record in shown]
    scores = [(record.iteration, record.score) for record in records if record.score is not None]

    title = f"loss (average {records[-1].average_loss:.4g})"
    ticks = _powers_of_ten([loss for _, loss in [*losses, *averages]] or [1])
    panels = [Panel(title, 560, ticks, [(losses, "#b5cff0"), (averages, "#1f63c4")], math.log10)]
    if values := [score for _, score in scores if math.isfinite(score)]:
        title = f"{metric.title} (best {metric.best(values):.3f})"
        ticks = round_ticks(1 if metric.is_share else max(values))
        panels.append(Panel(title, 320, ticks, [(scores, "#c8372d")], marked=True))
    ticks = round_ticks(max(rate for _, rate in rates))
    return [*panels, Panel("learning rate", 220, ticks, [(rates, "#2b8a4b")])]


def _powers_of_ten(values: list[float]) -> list[float]:
    lowest = math.floor(math.log10(min(values)))
    highest = max(math.ceil(math.log10(max(values))), lowest + 1)
    return [10.0**power for power in range(lowest, highest + 1)]
