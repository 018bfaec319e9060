"""ACIL (Zhuang et al., 2022). Equation numbers are those of the AEF-OCL paper, arXiv 2405.17779."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from clbench import Batch, Context, FeatureConfig, Strategy, Task, require_memory
from clbench_plugins.analytic.ridge import BLOCK, Ridge, project


class AcilConfig(FeatureConfig):
    buffer: PositiveInt = 8192
    """Width of the random projection."""
    gamma: PositiveFloat = 0.1
    """Ridge regularisation."""


class Acil(Strategy):
    Config = AcilConfig
    config: AcilConfig
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {"backbone": "torchvision:vit_l_16.IMAGENET1K_V1"}
    }
    precision = "float64"
    transient = ("device", "waiting", "waiting_rows", "weights")

    def __init__(self, config: AcilConfig, context: Context) -> None:
        super().__init__(config, context)
        self.device = torch.device("cpu") if context.device.type == "mps" else context.device  # no float64
        (features,), width = context.shape, config.buffer
        remedy = "Lower `buffer`, or use a backbone with fewer features."
        require_memory(self.device, 8 * width * (width + 2 * features + BLOCK), remedy)

        uniform = torch.rand(width, features, generator=context.generator("buffer"))
        self.buffer = ((2 * uniform - 1) / features**0.5).to(self.device)
        self.ridge = Ridge(width, context.classes, self.device)
        self.counts = torch.zeros(context.classes, dtype=torch.int64, device=self.device)
        self.waiting: list[Batch] = []
        self.waiting_rows = 0

    def learn(self, f: Tensor, y: Tensor) -> None:
        x = project(self.buffer.double(), f)  # Eq. 2
        self.ridge.add(x, y)  # Eq. 10; by Theorems 1 and 2, the same as Algorithm 2
        self.counts += torch.bincount(y, minlength=len(self.counts))

    def solve(self) -> Tensor:
        return self.ridge.copy().solve(self.config.gamma)  # Eq. 5

    def classify(self, x: Tensor) -> Tensor:
        scores = project(self.buffer, x.to(self.device)).double() @ self.weights
        return scores.masked_fill_(self.counts == 0, -torch.inf)

    # Batches wait until they fill a block, because one large update costs a fraction of many small ones.
    # None waits at an evaluation or a checkpoint, so the state holds no sample.

    def observe(self, batch: Batch) -> None:
        self.waiting.append(batch)
        self.waiting_rows += len(batch.y)
        if self.waiting_rows >= BLOCK:
            self._learn_waiting()

    def end_task(self, task: Task) -> None:
        self._learn_waiting()

    def prepare_eval(self) -> None:
        self._learn_waiting()
        self.weights = self.solve()

    def can_checkpoint(self) -> bool:
        return not self.waiting  # cutting a block short would change the rounding

    def state_dict(self) -> dict[str, Any]:
        self._learn_waiting()
        return super().state_dict()

    def _learn_waiting(self) -> None:
        if self.waiting:
            x = torch.cat([batch.x for batch in self.waiting]).to(self.device)
            y = torch.cat([batch.y for batch in self.waiting]).to(self.device)
            self.waiting, self.waiting_rows = [], 0
            for f, labels in zip(x.split(2 * BLOCK), y.split(2 * BLOCK), strict=True):
                self.learn(f.double(), labels)

    def parameter_count(self) -> int:
        return self.config.buffer * (self.context.shape[0] + self.context.classes)
