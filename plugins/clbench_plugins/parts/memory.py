"""A replay memory in preallocated tensors. Which sample goes where is worked out on the host."""

import random

import numpy as np
import torch
from torch import Tensor

from clbench import Batch, Context, Stateful, to_device


class Memory(Stateful):
    """A reservoir (Vitter, 1985), or if `balanced` one for each class (Chrysakis and Moens, 2020)."""

    def __init__(self, capacity: int, balanced: bool, context: Context) -> None:
        dtype = torch.float32 if len(context.shape) == 1 else torch.uint8
        self.x = torch.zeros(capacity, *context.shape, dtype=dtype, device=context.device)
        self.y = torch.zeros(capacity, dtype=torch.int64, device=context.device)
        self.size, self.balanced = 0, balanced
        groups = context.classes if balanced else 1
        self.slots: list[list[int]] = [[] for _ in range(groups)]
        self.arrived = [0] * groups
        self.saturated = [False] * groups
        """Whether the group has been among the largest in a full memory. From then on it cannot grow."""

    def add(self, batch: Batch) -> None:
        for row, label in enumerate(batch.host_y.tolist()):
            if (slot := self._place(label if self.balanced else 0)) is not None:
                self.x[slot], self.y[slot] = batch.x[row], batch.y[row]

    def _place(self, group: int) -> int | None:
        self.arrived[group] += 1
        own = self.slots[group]
        if self.size < len(self.y):
            own.append(self.size)
            self.size += 1
            return own[-1]
        if not self.saturated[group]:
            largest = max(range(len(self.slots)), key=lambda g: len(self.slots[g]))
            self.saturated[largest] = True
            if len(own) < len(donor := self.slots[largest]):
                own.append(donor.pop(random.randrange(len(donor))))
                return own[-1]
            self.saturated[group] = True
        draw = int(random.random() * self.arrived[group])
        return own[draw] if draw < len(own) else None

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Without replacement; fewer if there are not that many."""
        slots = random.sample(range(self.size), min(count, self.size))
        index = to_device(torch.from_numpy(np.array(slots, np.int64)), self.y.device)
        return self.x.index_select(0, index), self.y.index_select(0, index)
