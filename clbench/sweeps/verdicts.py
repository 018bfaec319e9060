"""Sets a reproduction's measured scores beside the published ones."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from clbench.contract.specs import Figure
from clbench.records.schema import Record


class Comparison(NamedTuple):
    figure: Figure
    measured: float | None
    """The mean over the seeds in per cent, or None unless all of them finished."""

    @property
    def holds(self) -> bool:
        tolerance = self.figure.tolerance
        return self.measured is not None and (
            tolerance is None or abs(self.measured - self.figure.published) <= tolerance
        )

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "NOT MEASURED"
        if self.figure.tolerance is None:
            return "not comparable"
        return f"{'reproduced within' if self.holds else 'DIFFERS by more than'} {self.figure.tolerance:g}"


def compare(figure: Figure, records: Sequence[Record], seeds: int) -> Comparison:
    scores = [
        record.final[figure.metric]
        for record in records
        if record.strategy.name == figure.strategy
        and figure.metric in record.final
        and all(record.strategy.config.get(key) == value for key, value in figure.settings.items())
    ]
    return Comparison(figure, 100 * fmean(scores) if len(scores) == seeds else None)
