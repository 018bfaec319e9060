"""A linear discriminant that is fair to rare classes and chooses its own ridge.

Equation numbers are those of docs/moment-ridge.md.
"""

from itertools import takewhile
from typing import NamedTuple

import torch
from scipy.optimize import brentq
from torch import Tensor

from clbench import product
from clbench_plugins.analytic.numerics.triangle import Panels, backward, cholesky, forward

RIDGES = (300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01)
"""As multiples of the covariance's mean eigenvalue."""
PROBES = 64
"""Random vectors for Hutchinson's estimate of a trace."""
MOST_FITTED = 0.6
"""Beyond this many effective dimensions for each sample, a fit's predicted accuracy is not to be trusted."""
PRIOR_FOLDS = 0.5
"""How many folds the pooled estimate of a mean's noise is worth."""


class Moments(NamedTuple):
    scatter: Panels
    """Weighted, about each fold's own mean."""
    sums: Tensor
    """Weighted: (classes, folds, width)."""
    masses: Tensor
    """The sums of the weights: (classes, folds)."""
    squares: Tensor
    """The sums of their squares."""


class Fit(NamedTuple):
    accuracy: float
    """The balanced accuracy that the moments predict."""
    weights: Tensor
    """A column for each class, with its bias in the last row."""


class Discriminant:
    """Works in float32, in units in which the covariance has a mean eigenvalue of 1."""

    def __init__(self, moments: Moments) -> None:
        scatter, sums, masses, squares = moments
        mass, used = masses.sum(1), masses > 0
        means = sums.sum(1) / mass[:, None]
        self.centre = means.mean(0)
        weights = squares[used] / masses[used]
        self.samples = (masses[used] / weights - 1).clamp(min=0).cpu()
        """Of each fold, less the one that its mean uses up."""
        freedom = max(float(self.samples @ weights.cpu()), 1e-300)
        self.shares = weights.cpu() / freedom
        """Of one of those samples in the covariance."""
        variance = float(sum(panel.diagonal().sum() for panel in scatter)) / len(self.centre)
        size = float(means.square().mean())
        if variance > 1e-12 * size * float(mass.sum()):
            self.unit = (variance / freedom) ** 0.5
            self.covariance = [(panel / variance).float() for panel in scatter]
        else:  # no spread, as when every class has one sample: the nearest mean wins
            self.unit = size**0.5 or 1.0
            self.covariance = [torch.zeros_like(panel, dtype=torch.float32) for panel in scatter]

        further_folds = used.sum(1) - 1
        compared = used & (further_folds[:, None] > 0)
        self.owners = compared.nonzero()[:, 0]
        shares = masses / mass[:, None]
        scale = (1 - shares.square().sum(1)).sqrt() * mass
        deviations = (sums - masses[..., None] * means[:, None]).div_(scale[:, None, None])  # Eq. 3
        signs = (
            torch.randint(2, (PROBES, len(self.centre)), generator=torch.Generator().manual_seed(0)) * 2 - 1
        )
        rows = means - self.centre, deviations[compared], signs.to(means) * self.unit
        self.columns = torch.cat([(part / self.unit).float() for part in rows]).T
        self.trust = (further_folds / (further_folds + PRIOR_FOLDS)).float()
        self.inverse_counts = (squares.sum(1) / mass**2).float()

    def fit(self, ridge: float) -> Fit | None:
        if not (factor := cholesky(self.covariance, ridge, torch.float32)):
            return None
        sizes = len(self.trust), len(self.owners), PROBES
        means, deviations, probes = forward(factor, self.columns).split(sizes, 1)
        dimensions = max(len(probes) - ridge * float(probes.square().sum()) / PROBES, 0)
        if dimensions > MOST_FITTED * self.samples.sum() and ridge != RIDGES[0]:
            return None
        length, optimism = self._new_sample(dimensions)
        noise = self.noise(deviations, length)
        weights, products = backward(factor, means), product(means.T, means.T)
        covariances = (products - ridge * product(weights.T, weights.T)) * optimism  # of the scores
        biases = (noise / (1 + self.inverse_counts) - products.diagonal()) / 2  # Eq. 2
        products.diagonal().sub_(noise)

        scores = products + biases
        variances = covariances.diagonal()[:, None] + covariances.diagonal() - 2 * covariances
        margins = (scores.diagonal()[:, None] - scores) / variances.clamp(min=1e-12).sqrt()
        right = torch.special.log_ndtr(margins.double().fill_diagonal_(torch.inf)).sum(1).exp()  # Eq. 5
        weights = weights.double() / self.unit
        return Fit(float(right.mean()), torch.cat([weights, (biases - self.centre @ weights)[None]]))

    def _new_sample(self, dimensions: float) -> tuple[float, float]:
        """Its squared distance from its mean, and how much more its scores vary than a training sample's."""

        def surplus(length: float) -> float:
            return float(self.samples @ (1 - 1 / (1 + self.shares * length))) - dimensions  # Eq. 4

        if self.samples.sum() < 0.5:
            return 0, 1
        most = 100 * dimensions + 1
        length = brentq(surplus, 0, most) if surplus(most) > 0 else most
        return length, 1 / float(self.samples @ (self.shares / (1 + self.shares * length) ** 2))

    def noise(self, deviations: Tensor, of_one_sample: float) -> Tensor:
        """What sampling adds to each mean's squared length: as its folds show it, else as the pool does."""
        measured = torch.zeros_like(self.trust).index_add_(0, self.owners, deviations.square().sum(0))
        return torch.lerp(of_one_sample * self.inverse_counts, measured, self.trust)

    def best(self) -> Tensor:
        """Of equals, the fit with the largest ridge."""
        return max(filter(None, takewhile(bool, map(self.fit, RIDGES))), key=lambda fit: fit.accuracy).weights
