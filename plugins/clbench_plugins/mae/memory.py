"""A memory of earlier images, shared equally among the tasks, and the MAE that keeps one."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor

from clbench import Batch, Context, Stateful, Task, UserError
from clbench_plugins.mae.base import Mae
from clbench_plugins.mae.config import MaeConfig


class Memory(Stateful):
    """Rows of aligned tensors. A task's rows lie in random order, so its first few are a fair draw."""

    transient = ("context",)

    def __init__(self, capacity: int, context: Context) -> None:
        self.capacity, self.context = capacity, context
        self.columns: list[Tensor] = []
        self.shares: list[int] = []
        self.arriving: list[list[Tensor]] = []

    def select(self, batch: Batch) -> Tensor:
        """Which images of this batch belong to a uniform draw from its task, in one pass over the task."""
        task = batch.task
        if (quota := self.capacity // (task.index + 1)) == 0:
            raise UserError(
                f"memory={self.capacity} cannot be shared among {task.index + 1} tasks. Raise it."
            )
        ranks = torch.randperm(task.samples, generator=self.context.generator("memory", task.index))
        start = batch.step % task.steps_per_epoch * task.batch_size
        return batch.x[(ranks[start : start + len(batch.x)] < quota).nonzero()[:, 0].to(batch.x.device)]

    def add(self, *columns: Tensor) -> None:
        self.arriving.append(list(columns))

    def close(self, task: Task) -> None:
        """Make room for the finished task, and take its rows in."""
        quota = self.capacity // (task.index + 1)
        new = [torch.cat(parts) for parts in zip(*self.arriving, strict=True)]
        order = torch.randperm(len(new[0]), generator=self.context.generator("memory order", task.index))
        old = [[share[:quota] for share in column.split(self.shares)] for column in self.columns]
        self.columns = [
            torch.cat([*kept, column[order.to(column.device)]])
            for kept, column in zip(old or [[]] * len(new), new, strict=True)
        ]
        self.shares = [*(min(share, quota) for share in self.shares), len(order)]
        self.arriving = []

    def sample(self, count: int, generator: torch.Generator) -> list[Tensor]:
        rows = torch.randint(sum(self.shares), (count,), generator=generator, device=generator.device)
        return [column[rows] for column in self.columns]


class MemoryConfig(MaeConfig):
    memory: PositiveInt = 1000
    """Images kept from earlier tasks."""


class Remembering(Mae):
    """Fills its memory in a pass after the task, so that the task itself is trained as by the plain MAE."""

    Config = MemoryConfig
    extra_passes = 1

    def __init__(self, config: MemoryConfig, context: Context) -> None:
        super().__init__(config, context)
        self.memory = Memory(config.memory, context)
        self.exemplars = config.memory

    def sample_bytes(self, tasks: Sequence[Task]) -> float:
        kept = min(self.exemplars or 0, sum(task.samples for task in tasks))
        return 3 * kept * self.context.sample_bytes  # while the memory is rearranged

    def revisit(self, batch: Batch) -> None:
        if len(images := self.memory.select(batch)):
            self.remember(images)

    def remember(self, images: Tensor) -> None:
        self.memory.add(images)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        if self.extra_passes:
            self.memory.close(task)

    def recall(self, count: int) -> list[Tensor]:
        """Random images from the memory, augmented, and whatever was stored with them."""
        images, *rest = self.memory.sample(count, self.generator)
        return [self.augment(images), *rest]
