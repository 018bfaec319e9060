"""Online experience replay (Chaudhry et al., 2019) and ER-ACE (Caccia et al., 2022)."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from clbench import Batch, Context
from clbench_plugins.gradient.base import Sgd, SgdConfig
from clbench_plugins.parts.memory import Memory


class ErConfig(SgdConfig):
    memory: PositiveInt = 1000
    """Samples kept."""
    policy: Literal["balanced", "reservoir"] = "balanced"
    """Keep equally many of each class, or a uniform draw from the stream."""
    replay: PositiveInt = 10
    """Samples from the memory in each step."""


class Er(Sgd):
    Config = ErConfig
    config: ErConfig
    answers_inside_task, needs_boundaries = True, False

    def __init__(self, config: ErConfig, context: Context) -> None:
        super().__init__(config, context)
        self.memory = Memory(config.memory, config.policy == "balanced", context)
        self.exemplars = config.memory

    def observe(self, batch: Batch) -> None:
        x, y = self.memory.sample(self.config.replay)
        self.descend(torch.cat([batch.x, x]), torch.cat([batch.y, y]), self.mask(batch.y, len(y)))
        if not batch.repeated:
            self.memory.add(batch)

    def mask(self, new: Tensor, replayed: int) -> Tensor | None:
        return None


class ErAce(Er):
    """New samples compete only among the classes of their batch, and replayed ones among all seen so far."""

    def __init__(self, config: ErConfig, context: Context) -> None:
        super().__init__(config, context)
        self.seen = torch.full((context.classes,), -torch.inf, device=context.device)

    def mask(self, new: Tensor, replayed: int) -> Tensor:
        mask = self.seen.index_fill_(0, new, 0).repeat(len(new) + replayed, 1)
        mask[: len(new)].fill_(-torch.inf).index_fill_(1, new, 0)
        return mask

    def classify(self, x: Tensor) -> Tensor:
        return super().classify(x) + self.seen
