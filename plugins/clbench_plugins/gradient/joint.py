"""An upper bound, which is no continual learner: it keeps every sample and starts afresh after each task."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import cross_entropy

from clbench import Batch, Context, Task
from clbench_plugins.gradient.base import Sgd, SgdConfig


class JointConfig(SgdConfig):
    passes: PositiveInt = 10
    """Shuffled passes over all the samples so far, in which the rate follows a cosine to zero."""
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

    def observe(self, batch: Batch) -> None:
        if batch.step < batch.task.steps_per_epoch:
            self.x.append(batch.x)
            self.y.append(batch.y)

    def end_task(self, task: Task) -> None:
        config, x, y = self.config, torch.cat(self.x), torch.cat(self.y)
        self.x, self.y = [x], [y]
        counts = torch.bincount(y)
        weights = len(y) / (counts > 0).sum() / counts[y] if config.balanced else torch.ones_like(y)
        self.start_afresh()
        steps = config.passes * math.ceil(len(y) / config.batch_size)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, steps)
        for _ in range(config.passes):
            for rows in torch.randperm(len(y)).to(y.device).split(config.batch_size):
                self.descend(
                    (cross_entropy(self.network(x[rows]), y[rows], reduction="none") * weights[rows]).mean()
                )
                schedule.step()
