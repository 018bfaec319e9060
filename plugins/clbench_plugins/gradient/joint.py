"""An upper bound, which is no continual learner: it keeps every sample and starts afresh after each task."""

import math
from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor

from clbench import Batch, Context, Task
from clbench_plugins.gradient.base import Sgd, SgdConfig
from clbench_plugins.parts.schedule import cosine


class JointConfig(SgdConfig):
    passes: PositiveInt = 10
    """Shuffled passes over all the samples so far, in which the rate follows a cosine to zero."""
    min_steps: PositiveInt = 2000
    """Few samples get more passes, up to this many steps, or it would be no upper bound."""
    batch_size: PositiveInt = 64
    balanced: bool = True
    """Give every class the same weight in the loss, as AMCA does in the score."""


class Joint(Sgd):
    Config = JointConfig
    config: JointConfig
    exemplars = None

    def __init__(self, config: JointConfig, context: Context) -> None:
        super().__init__(config, context)
        self.x: list[Tensor] = []
        self.y: list[Tensor] = []

    def sample_bytes(self, tasks: Sequence[Task]) -> float:
        return 2 * sum(task.samples for task in tasks) * self.context.sample_bytes

    def observe(self, batch: Batch) -> None:
        if not batch.repeated:
            self.x.append(batch.x)
            self.y.append(batch.y)

    def end_task(self, task: Task) -> None:
        config, x, y = self.config, torch.cat(self.x), torch.cat(self.y)
        self.x, self.y = [x], [y]
        counts = torch.bincount(y)
        weights = len(y) / (counts > 0).sum() / counts[y]
        self.start_afresh()
        per_pass = math.ceil(len(y) / config.batch_size)
        steps = per_pass * max(config.passes, math.ceil(config.min_steps / per_pass))
        for first in range(0, steps, per_pass):
            for step, rows in enumerate(torch.randperm(len(y)).to(y.device).split(config.batch_size), first):
                self.optimizer.param_groups[0]["lr"] = cosine(config.lr, step, steps)
                self.descend(x[rows], y[rows], weights=weights[rows] if config.balanced else None)
