"""Evaluates one run's training under the settings of other runs, which then need no training of their own."""

import time
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple

from clbench.base.errors import UserError
from clbench.compute.hardware import synchronize
from clbench.contract.strategy import Task
from clbench.engine.job import Job
from clbench.engine.loop import Loop
from clbench.engine.meters import Meters
from clbench.records.schema import Predictions

MOST_SHARED = 2
"""The results of `Context.shared` that are held at a time, since each may be as large as the state."""


class Shared(NamedTuple):
    value: Any
    seconds: float
    flops: int


class Leader(Loop):
    """Each follower is charged the shared training, and so has the costs that it would have had alone."""

    followers: Sequence[Loop] = ()
    charged = (0.0, 0)
    """The training seconds and FLOPs at the end of the last evaluation."""
    sharing: tuple[dict[Hashable, Shared], Meters] | None = None
    """While there are followers to evaluate: what has been computed, and whose turn it is."""

    def lead(self, jobs: Sequence[Job]) -> None:
        """The jobs must have this run's `training_key`. A resumed run is too late to lead them."""
        self.followers = [] if self.step or self.predictions else [self._follower(job) for job in jobs]

    def _follower(self, job: Job) -> Loop:
        job.prepared = self.job.prepared
        follower = copy(self)
        follower.job, follower.meters, follower.predictions = job, Meters(job.device), []
        follower.meters.peaks, follower.meters.log = self.meters.peaks, self.meters.log
        return follower

    def _shared(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if not self.sharing:
            return compute()
        known, meters = self.sharing
        if key in known:
            meters.charge(known[key].seconds, known[key].flops)
        else:
            if len(known) == MOST_SHARED:
                del known[next(iter(known))]
            start, flops = time.perf_counter(), meters.flops.total
            value = compute()
            synchronize(self.job.device)
            known[key] = Shared(value, time.perf_counter() - start, meters.flops.total - flops)
        return known[key].value

    def evaluate(self, task: Task) -> Predictions:
        seconds, flops = self.meters.seconds["train"], self.meters.flops.total
        known: dict[Hashable, Shared] = {}
        self.sharing = (known, self.meters) if self.followers else None
        own = super().evaluate(task)
        for follower in self.followers:
            self.sharing = known, follower.meters
            follower.meters.charge(seconds - self.charged[0], flops - self.charged[1])
            follower.strategy = copy(self.strategy)
            follower.strategy.config = follower.job.config
            try:
                follower.predictions.append(Loop.evaluate(follower, task))
            except UserError:  # it will run alone, and report this itself
                self.followers = [other for other in self.followers if other is not follower]
        self.charged, self.sharing = (self.meters.seconds["train"], self.meters.flops.total), None
        return own
