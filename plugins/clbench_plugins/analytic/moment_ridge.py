"""moment-ridge: a class-balanced discriminant on random features, regularised from its own statistics.

docs/moment-ridge.md derives it.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from clbench import Context, FeatureConfig, require_memory
from clbench_plugins.analytic.blockwise import Blockwise
from clbench_plugins.analytic.numerics.discriminant import Discriminant, Moments
from clbench_plugins.analytic.numerics.ridge import BLOCK, Ridge, project

FOLDS, RUN = 8, 5
"""A class's samples go to its folds in turn, a few at a time, since neighbours often show one object."""
RARE = 0.2
"""Below this share of an even class frequency, a class's samples gain little more weight."""


class MomentRidgeConfig(FeatureConfig):
    buffer: PositiveInt = 4096
    """Width of the layer that the features are expanded to."""


class MomentRidge(Blockwise):
    Config = MomentRidgeConfig
    config: MomentRidgeConfig
    precision = "float64+float32"

    def __init__(self, config: MomentRidgeConfig, context: Context) -> None:
        super().__init__(config, context)
        (features,), width, classes = context.shape, config.buffer, context.classes
        size = 8 * width * (2 * width + 4 * FOLDS * classes + features + 2 * BLOCK) + 32 * classes**2
        require_memory(self.device, size, "Lower `buffer`.")
        self.buffer = torch.randn(width, features, generator=context.generator("buffer")).to(self.device)
        self.ridge = Ridge(width, classes * FOLDS, self.device)  # its `cross` is each fold's weighted sum
        self.masses = self.ridge.cross.new_zeros(2, classes * FOLDS)
        """Each fold's sum of weights, and of squared weights."""
        self.arrived = [0] * classes

    def learn(self, f: Tensor, y: Tensor) -> None:
        classes, folds, shares = len(self.arrived), [], []
        for position, label in enumerate(y.tolist(), sum(self.arrived) + 1):
            folds.append(label * FOLDS + self.arrived[label] // RUN % FOLDS)
            self.arrived[label] += 1
            shares.append((self.arrived[label] + 1) / (position + classes))
        fold, weight = y.new_tensor(folds), 1 / (f.new_tensor(shares) + RARE / classes)
        x = project(self.buffer, f).double().mul_(weight.sqrt()[:, None])
        self.ridge.add_gram(x)
        self.ridge.cross.T.index_add_(0, fold, x.mul_(weight.sqrt()[:, None]))
        self.masses.index_add_(1, fold, torch.stack([weight, weight.square()]))

    def solve(self) -> Tensor:
        sums, (mass, squares) = self.ridge.cross.T, self.masses
        used = mass > 0
        folds = sums[used] / mass[used, None].sqrt()
        scatter = [
            torch.addmm(panel, folds[:, a:b].T, folds[:, a:], alpha=-1) for a, b, panel in self.ridge.spans()
        ]

        seen = self.counts > 0
        by_class = (of.unflatten(0, (-1, FOLDS))[seen] for of in (sums, mass, squares))
        weights = sums.new_zeros(self.config.buffer + 1, len(seen))
        weights[:, seen] = Discriminant(Moments(scatter, *by_class)).best()
        return weights

    def score(self, f: Tensor) -> Tensor:
        return torch.addmm(self.weights[-1], project(self.buffer, f).double(), self.weights[:-1])

    def parameter_count(self) -> int:
        return self.buffer.numel() + (self.config.buffer + 1) * self.context.classes
