"""A linear discriminant that is fair to rare classes and chooses its own ridge.

Equation numbers are those of docs/moment-ridge.md.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from clbench_plugins.analytic.triangle import product

RIDGES = tuple(10 ** (step / 4) for step in range(-8, 7))
"""As multiples of the covariance's mean eigenvalue."""
PRIOR_FOLDS = 0.5
"""How many folds the pooled estimate of a mean's noise is worth."""


class Moments(NamedTuple):
    scatter: Tensor
    """Weighted, about each fold's own mean. Only its upper triangle is read."""
    sums: Tensor
    """Weighted: (classes, folds, width)."""
    masses: Tensor
    """The sums of the weights: (classes, folds)."""
    squares: Tensor
    """The sums of their squares."""


class Whitened:
    """The moments in the covariance's eigenvectors, where every ridge is a product with a vector."""

    def __init__(self, moments: Moments) -> None:
        scatter, sums, masses, squares = moments
        mass = masses.sum(1)
        means = sums.sum(1) / mass[:, None]
        self.centre = means.mean(0)
        freedom = (masses - squares / masses.clamp(min=1e-300)).sum()
        self.samples = float(freedom**2 / squares.sum())
        """How many equal samples the covariance is worth."""
        covariance = scatter / freedom.clamp(min=1e-300)
        # Without any spread, as when every class has one sample, this is the nearest class mean.
        least = 1e-12 * float(means.square().mean()) + 1e-60
        self.unit = max(float(covariance.diagonal().mean()) if self.samples > 1e-6 else 0, least) ** 0.5
        covariance = covariance / self.unit**2 if self.unit**2 > 1.01 * least else covariance.zero_()
        values, self.axes = torch.linalg.eigh(covariance.float(), UPLO="U")
        self.values = values.clamp(min=0)

        def rotated(rows: Tensor) -> Tensor:
            return product((rows / self.unit).float().flatten(0, -2), self.axes.T).view(rows.shape)

        self.means = rotated(means - self.centre)
        shares = masses / mass[:, None]
        deviations = rotated((sums - masses[..., None] * means[:, None]) / mass[:, None, None])
        spread = deviations.square().sum(1) / (1 - shares.square().sum(1)).clamp(min=1e-12)[:, None]
        further_folds = (masses > 0).sum(1) - 1
        self.trust = (further_folds / (further_folds + PRIOR_FOLDS)).float()
        self.spread = spread.float()  # Eq. 3, before the ridge
        self.inverse_counts = (squares.sum(1) / mass**2).float()

    def fit(self, ridge: float) -> tuple[float, Tensor, Tensor]:
        """The balanced accuracy that the moments predict, the weights, and the biases."""
        precision = 1 / (self.values + ridge)
        dimensions = float(self.values @ precision)
        optimism = 1 / max(1 - dimensions / max(self.samples, 1), 1e-2)  # Eq. 4
        noise = torch.lerp(dimensions * optimism * self.inverse_counts, self.spread @ precision, self.trust)
        weights = self.means * precision
        products = product(self.means, weights)
        products.diagonal().sub_(noise)  # Eq. 2
        biases = -products.diagonal() / 2

        scores = products + biases
        covariances = product(weights * self.values, weights) * optimism**2
        variances = covariances.diagonal()[:, None] + covariances.diagonal() - 2 * covariances
        margins = (scores.diagonal()[:, None] - scores) / variances.clamp(min=1e-12).sqrt()
        right = torch.special.log_ndtr(margins.double().fill_diagonal_(torch.inf)).sum(1).exp()  # Eq. 5
        return float(right.mean()), weights, biases


def discriminant(moments: Moments) -> Tensor:
    """A column of weights for each class, with its bias in the last row. Of equal ridges, the largest."""
    whitened = Whitened(moments)
    _, weights, biases = max(map(whitened.fit, reversed(RIDGES)), key=lambda fitted: fitted[0])
    weights = product(whitened.axes, weights).double() / whitened.unit
    return torch.cat([weights, (biases - whitened.centre @ weights)[None]])
