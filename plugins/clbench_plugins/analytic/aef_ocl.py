"""AEF-OCL (Zhuang et al., arXiv 2405.17779): ACIL, balanced for inference with pseudo-features."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from clbench import Context
from clbench_plugins.analytic.acil import Acil, AcilConfig
from clbench_plugins.analytic.numerics.pseudo import add_expected, add_sampled
from clbench_plugins.analytic.numerics.ridge import Ridge


class AefOclConfig(AcilConfig):
    noise: NonNegativeFloat = 1.0
    """Scales the spread of the pseudo-features (the paper's alpha)."""
    pseudo: Literal["sample", "expected"] = "sample"
    """Draw the pseudo-features, as the paper does, or add their expected effect in closed form."""


class AefOcl(Acil):
    Config = AefOclConfig
    config: AefOclConfig
    precision = "float64+float32"

    def __init__(self, config: AefOclConfig, context: Context) -> None:
        super().__init__(config, context, triangles=3)
        self.sums = torch.zeros(context.classes, *context.shape, dtype=torch.float64, device=self.device)
        self.squares = torch.zeros_like(self.sums)

    def learn(self, f: Tensor, y: Tensor) -> None:
        super().learn(f, y)  # the iterative classifier, which only ever sees real features
        self.sums.index_add_(0, y, f)
        self.squares.index_add_(0, y, f * f)

    def solve(self) -> Tensor:
        n = self.counts.clamp(min=1)[:, None].double()
        mu = self.sums / n  # Eq. 17
        nu = self.squares / n  # Eq. 18
        sigma = (n / (n - 1).clamp(min=1) * (nu - mu * mu)).clamp(min=0).sqrt()  # Eq. 19
        sigma *= self.config.noise  # Section IV-F
        missing = (self.counts.max() - self.counts) * (self.counts > 0)  # Algorithm 1: n_max - n_c

        def add_pseudo_features(balanced: Ridge, dtype: torch.dtype) -> None:
            if self.config.pseudo == "expected":
                add_expected(balanced, self.buffer.to(dtype), mu, sigma, missing)
            else:
                generator = self.context.generator("pseudo-features", int(self.counts.sum()))
                add_sampled(balanced, self.buffer.to(dtype), mu, sigma, missing, generator)

        rows = int(self.counts.sum() + missing.sum())
        # Section IV-E: the balanced classifier serves this evaluation only.
        return self.ridge.solve_with(add_pseudo_features, rows, self.config.gamma)
