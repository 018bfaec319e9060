"""Streaming linear discriminant analysis (Hayes and Kanan, 2020), with equal priors.

The covariance is the exact pooled one, which the original's update approximates.
"""

import torch
from pydantic import Field
from torch import Tensor

from clbench import Context, FeatureConfig, require_memory
from clbench_plugins.analytic.blockwise import Blockwise


class SldaConfig(FeatureConfig):
    shrinkage: float = Field(1e-4, gt=0, le=1)
    """The identity's share of the covariance."""


class Slda(Blockwise):
    Config = SldaConfig
    config: SldaConfig

    def __init__(self, config: SldaConfig, context: Context) -> None:
        super().__init__(config, context)
        (features,) = context.shape
        require_memory(self.device, 32 * features**2, "Use a backbone with fewer features.")
        self.sums = torch.zeros(context.classes, features, dtype=torch.float64, device=self.device)
        self.gram = self.sums.new_zeros(features, features)

    def learn(self, f: Tensor, y: Tensor) -> None:
        self.sums.index_add_(0, y, f)
        self.gram.addmm_(f.T, f)

    def solve(self) -> Tensor:
        """The last row is the bias."""
        means = self.sums / self.counts.clamp(min=1)[:, None]
        covariance = (self.gram - means.T @ self.sums) * (
            (1 - self.config.shrinkage) / self.counts.sum().item()
        )
        covariance.diagonal().add_(self.config.shrinkage)
        weights = torch.linalg.solve(covariance, means.T)
        return torch.cat([weights, -(means.T * weights).sum(0, keepdim=True) / 2])

    def score(self, f: Tensor) -> Tensor:
        return torch.addmm(self.weights[-1], f.double(), self.weights[:-1])

    def parameter_count(self) -> int:
        return self.sums.numel() + self.context.classes
