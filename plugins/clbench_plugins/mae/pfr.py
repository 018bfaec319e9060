"""Projected functional regularisation (Gomez-Villa et al., 2022)."""

import torch
from torch import Tensor

from clbench_plugins.mae.distillation import Distilling, DistillingConfig


class Pfr(Distilling, shares_first_task=True):
    Config = DistillingConfig
    config: DistillingConfig

    def loss(self, x: Tensor) -> Tensor:
        reconstruction, features = self.reconstruct(x)
        earlier: Tensor = self.call(self.previous, x)
        agreement = torch.cosine_similarity(self.projector(features).float(), earlier.float())
        return reconstruction - self.config.beta * agreement.mean()
