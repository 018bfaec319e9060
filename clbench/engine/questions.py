"""A scenario's access to the strategy during an evaluation."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.base.errors import UserError
from clbench.contract.scenario import Rows
from clbench.contract.strategy import Strategy, Task
from clbench.engine.feed import Feed

EVAL_BATCH, CPU_IMAGE_BATCH = 256, 64


class Questions:
    def __init__(self, name: str, strategy: Strategy, feed: Feed, task: Task, trained: Rows) -> None:
        self.name, self.strategy, self.feed, self.task = name, strategy, feed, task
        self.trained = trained

    def offers(self, method: str) -> bool:
        return hasattr(self.strategy, method)

    def __call__(self, method: str, rows: Rows) -> NDArray[Any]:
        what, answers = f"{self.name}'s {method}", []
        on_cpu = self.feed.x.ndim == 4 and self.feed.device.type == "cpu"  # small batches stay in its caches
        for part in torch.from_numpy(rows).split(CPU_IMAGE_BATCH if on_cpu else EVAL_BATCH):
            answer = getattr(self.strategy, method)(self.feed.take(part))
            if not isinstance(answer, Tensor) or answer.shape[:1] != part.shape:
                found = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
                raise UserError(
                    f"{what} gave {found} for {len(part)} samples. Return a tensor, a row for each."
                )
            answer = answer.detach().cpu()
            answers.append(answer.to(torch.promote_types(answer.dtype, torch.float32), copy=True).numpy())
        values = np.concatenate(answers)
        if np.isnan(values).any() or np.isposinf(values).any():  # -inf is the way to rule a class out
            raise UserError(
                f"{what} gave NaN or infinity after task {self.task.index + 1}, so there is no score. "
                "Training has probably diverged: change its settings."
            )
        return values
