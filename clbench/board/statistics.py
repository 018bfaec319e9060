"""Intervals, ranks and paired differences over seeds, all at 95%."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special


class Estimate(NamedTuple):
    mean: float
    deviation: float | None
    """The sample standard deviation, which one seed does not have."""
    seeds: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        seeds = len(values)
        mean = values[0] + math.fsum(value - values[0] for value in values) / seeds  # exact for equal values
        squares = math.fsum((value - mean) ** 2 for value in values)
        return cls(mean, math.sqrt(squares / (seeds - 1)) if seeds > 1 else None, seeds)

    @property
    def margin(self) -> float | None:
        """Half of Student's t interval."""
        return (
            None if self.deviation is None else _quantile(self.seeds - 1) * self.deviation / self.seeds**0.5
        )

    @property
    def p_value(self) -> float | None:
        """Of the two-sided t test against a mean of zero."""
        if not self.deviation:
            return None
        return float(2 * special.stdtr(self.seeds - 1, -abs(self.mean) * self.seeds**0.5 / self.deviation))


@cache
def _quantile(freedom: int) -> float:
    return float(special.stdtrit(freedom, 0.975))


def rank_ranges(estimates: Sequence[Estimate]) -> list[tuple[int, int]]:
    """Each row's best and worst rank: it is placed only against the rows that Welch's test tells it from."""
    if not estimates:
        return []
    mean, deviation, count = np.array(estimates, float).T
    variance = deviation**2 / count
    better = np.zeros((len(mean), len(mean)), bool)
    a, b = np.nonzero(mean[:, None] - mean > 1e-12)
    both = variance[a] + variance[b]
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = both**2 / (variance[a] ** 2 / (count[a] - 1) + variance[b] ** 2 / (count[b] - 1))
        better[a, b] = (both == 0) | (special.stdtr(freedom, (mean[b] - mean[a]) / both**0.5) < 0.025)
    return [
        (1 + int(above), len(mean) - int(below))
        for above, below in zip(better.sum(0), better.sum(1), strict=True)
    ]
