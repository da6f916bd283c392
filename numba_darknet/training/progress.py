"""How far a run has come: what the loop needs, beside the arrays, to go on."""

from dataclasses import dataclass

from numba_darknet.training.history import Metric, Record


@dataclass
class Progress:
    first_iteration: int  # the one that the run's first weights had reached
    record: Record | None = None  # of the latest iteration
    owes_validation: bool = False  # for that iteration
    best_score: float | None = None
    best_iteration: int | None = None
    stale_validations: int = 0  # since the score last improved

    @staticmethod
    def after(records: list[Record], iteration: int, metric: Metric) -> "Progress":
        """As far as metrics.csv tells it."""
        progress = Progress(iteration)
        for progress.record in records:
            if progress.record.score is not None:
                progress.note_score(progress.record.score, metric)
        progress.stale_validations = 0
        return progress

    def average_with(self, loss: float) -> float:
        """Darknet's running average of the loss."""
        return 0.9 * self.record.average_loss + 0.1 * loss if self.record else loss

    def note_score(self, score: float, metric: Metric) -> None:
        """As in Darknet, a tie counts as the best. It is no improvement, though."""
        assert self.record is not None
        self.record, self.owes_validation = self.record._replace(score=score), False
        before = self.best_score
        if before is None or score == metric.best([score, before]):
            self.best_score, self.best_iteration = score, self.record.iteration
        self.stale_validations = self.stale_validations + 1 if self.best_score == before else 0
