"""AEF-OCL (Zhuang et al., arXiv 2405.17779): ACIL, balanced for inference with pseudo-features."""

from typing import Literal, cast

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from clbench import Context
from clbench_plugins.analytic.acil import Acil, AcilConfig
from clbench_plugins.analytic.numerics.pseudo import add_expected, add_sampled, draw
from clbench_plugins.analytic.numerics.ridge import Ridge, project, solve_cheaply


class AefOclConfig(AcilConfig):
    noise: NonNegativeFloat = 1.0
    """The factor on the standard deviation of the pseudo-features (the paper's alpha)."""
    pseudo: Literal["sample", "expected"] = "sample"
    """Draw the pseudo-features, as the paper does, or add their expected effect in closed form."""


class AefOcl(Acil):
    Config = AefOclConfig
    config: AefOclConfig
    solving_settings = ("gamma", "noise", "pseudo")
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
        config = self.config
        n = self.counts.clamp(min=1)[:, None].double()
        mu = self.sums / n  # Eq. 17
        nu = self.squares / n  # Eq. 18
        sigma = (n / (n - 1).clamp(min=1) * (nu - mu * mu)).clamp(min=0).sqrt()  # Eq. 19
        sigma *= config.noise  # Section IV-F
        missing = (self.counts.max() - self.counts) * (self.counts > 0)  # Algorithm 1: n_max - n_c

        def generator() -> torch.Generator:
            return self.context.generator("pseudo-features", int(self.counts.sum()))

        def with_pseudo_features(dtype: torch.dtype) -> Ridge:
            balanced = self.ridge.copy()  # Section IV-E: it serves this evaluation only
            if config.pseudo == "expected":
                add_expected(balanced, self.buffer.to(dtype), mu, sigma, missing)
            elif balanced.has_room(int(missing.sum())):
                for f, y in draw(mu, sigma, missing, generator()):
                    balanced.append(project(self.buffer.to(dtype), f), y.to(self.device))
            else:
                add_sampled(balanced, self.buffer.to(dtype), mu, sigma, missing, generator())
            return balanced

        def shared(dtype: torch.dtype) -> Ridge:
            key = config.noise, config.pseudo, dtype
            return cast(Ridge, self.context.shared(key, lambda: with_pseudo_features(dtype)))

        return solve_cheaply(shared, int(self.counts.sum() + missing.sum()) > config.buffer, config.gamma)
