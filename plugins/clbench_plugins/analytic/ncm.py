"""The nearest class mean by cosine, which is SimpleCIL (Zhou et al., arXiv 2303.07338)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from clbench import Context, FeatureConfig
from clbench_plugins.analytic.blockwise import Blockwise


class Ncm(Blockwise):
    Config = FeatureConfig

    def __init__(self, config: FeatureConfig, context: Context) -> None:
        super().__init__(config, context)
        self.sums = torch.zeros(context.classes, *context.shape, dtype=torch.float64, device=self.device)

    def learn(self, f: Tensor, y: Tensor) -> None:
        self.sums.index_add_(0, y, f)

    def solve(self) -> Tensor:
        return normalize(self.sums, eps=1e-300)  # a sum points the same way as its mean

    def score(self, f: Tensor) -> Tensor:
        return normalize(f.double(), eps=1e-300) @ self.weights.T

    def parameter_count(self) -> int:
        return self.sums.numel()
