"""Elastic weight consolidation (Kirkpatrick et al., 2017).

The penalties of all earlier tasks, sum_t F_t (theta - theta_t)^2, have the gradient of a single quadratic.
So two sums are kept, of F_t and of F_t theta_t, however many tasks there are.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from clbench import Batch, Context, for_each
from clbench_plugins.mae.base import Mae
from clbench_plugins.mae.config import MaeConfig


class EwcConfig(MaeConfig):
    strength: NonNegativeFloat = 1000.0
    """The penalty is strength / 2 times the Fisher-weighted squared distance to the earlier weights."""


class Ewc(Mae, shares_first_task=True):
    Config = EwcConfig
    config: EwcConfig
    transient = ("weights",)
    extra_passes = 1

    def __init__(self, config: EwcConfig, context: Context) -> None:
        super().__init__(config, context)
        self.weights: list[Tensor] = [weight for weight in self.network.parameters() if weight.requires_grad]
        self.fisher = [torch.zeros_like(weight) for weight in self.weights]
        self.pull = [torch.zeros_like(weight) for weight in self.weights]

    def revisit(self, batch: Batch) -> None:
        """Near an optimum, a batch's squared gradient times its size estimates one image's."""
        self.reseed(batch)
        with self.autocast():
            loss, _ = self.reconstruct(self.augment(batch.x))
        squares = [gradient * gradient for gradient in torch.autograd.grad(loss, self.weights)]
        with torch.no_grad():
            share = len(batch.x) / batch.task.steps_per_epoch
            for_each("add_", self.fisher, squares, alpha=share)
            for_each("addcmul_", self.pull, squares, self.weights, value=share)

    @torch.no_grad()
    def adjust_gradients(self) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        for_each("addcmul_", gradients, self.fisher, self.weights, value=self.config.strength)
        for_each("add_", gradients, self.pull, alpha=-self.config.strength)
