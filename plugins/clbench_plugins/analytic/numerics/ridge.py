"""Ridge regression from running sums: G = X'X and Q = X'Y, solved only when a prediction is due."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import torch
from torch import Tensor

from clbench import Stateful, UserError, product
from clbench_plugins.analytic.numerics.triangle import Panels, solve_symmetric, spans, zeros

BLOCK = 2048
"""Rows per update at which matrix products reach their full speed."""
TOLERANCE = 1e-3
"""The relative error that rounding may cause in the weights."""
SETTLED = 1e-5
"""The relative change of a held-out error below which a smaller ridge is not tried."""


def project(buffer: Tensor, f: Tensor) -> Tensor:
    """Eq. 2, in the precision of `buffer`. The rows lie column by column, as `Ridge` reads them."""
    return product(buffer, f.to(buffer.dtype)).relu_().T


class Ridge(Stateful):
    """Keeps the upper triangle of G as panels of rows, which halves both memory and work."""

    def __init__(self, width: int, classes: int, device: torch.device) -> None:
        self.cross = torch.zeros(width, classes, dtype=torch.float64, device=device)
        self.panels: Panels = []
        """They are made when they are first needed."""
        self.rounding = self.cross.new_zeros(width)
        """The size of the rounding error in each entry of G's diagonal."""

    def spans(self) -> Iterator[tuple[int, int, Tensor]]:
        """Yields `a`, `b` and G[a:b, a:]."""
        self.panels = self.panels or zeros(len(self.cross), self.cross.device)
        return spans(self.panels)

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def add(self, x: Tensor, y: Tensor) -> None:
        """Rows and their labels. Products take the precision of `x`; sums are always float64."""
        self.add_gram(x)
        self.add_cross(x, y)

    def add_cross(self, x: Tensor, y: Tensor) -> None:
        classes, places = y.unique(return_inverse=True)
        self.cross[:, classes] += product(x.T, torch.nn.functional.one_hot(places).to(x.dtype).T)

    def add_gram(self, x: Tensor, other: Tensor | None = None) -> None:
        """Adds X'X, or X' other."""
        left = x.T.contiguous()
        right = left if other is None else other.T
        for a, b, panel in self.spans():
            panel += product(left[a:b], right[a:])
        self.rounding += torch.finfo(x.dtype).eps * left.norm(dim=1) * right.norm(dim=1)

    def solve(self, gamma: float, setting: str = "gamma") -> Tensor:
        """(G + gamma I)^-1 Q."""
        weights = self.try_solve(gamma)
        if weights is None:
            raise UserError(
                f"`{setting}` is too small for features of this scale: rounding would decide the result. "
                "Raise it, or scale the features down."
            )
        return weights

    def try_solve(self, gamma: float) -> Tensor | None:
        """None if the rounding of G could move the weights by more than the tolerance.

        Rounding adds a random matrix E to G, and so moves the weights W by (G + gamma I)^-1 E W. One more
        right-hand side, a random one of the size of E W for |W| = 1, measures that.
        """
        noise = torch.randn(len(self.cross), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        noise = noise.to(self.cross.device) * (self.rounding * self.rounding.mean()).sqrt()
        panels = [panel for *_, panel in self.spans()]
        solution = solve_symmetric(panels, gamma, torch.column_stack([self.cross, noise]))
        return solution[:, :-1] if solution is not None and solution[:, -1].norm() <= TOLERANCE else None


def solve_cheaply(sums: Callable[[torch.dtype], Ridge], tall: bool, gamma: float) -> Tensor:
    """Solves sums whose products were taken in float32 if that gives the same weights, or else in float64.

    Unless the problem is `tall`, with more rows than columns, it hardly ever does, and is not tried.
    """
    if tall and (weights := sums(torch.float32).try_solve(gamma)) is not None:
        return weights
    return sums(torch.float64).solve(gamma)


def held_out_errors(
    expand: Callable[[Tensor], Tensor], f: Tensor, y: Tensor, fitted: int, gammas: Sequence[float]
) -> dict[float, float]:
    """The squared error on the later rows of a ridge regression on the first `fitted`, for falling `gammas`.

    With fewer rows than units, the dual problem is the smaller one. The list ends where a smaller ridge no
    longer changes the error, or where float64 cannot solve with it.
    """
    targets = torch.nn.functional.one_hot(y.unique(return_inverse=True)[1]).double()
    held = expand(f[fitted:])
    if fitted < held.shape[1]:
        x = expand(f[:fitted])
        sums, held = Ridge(fitted, targets.shape[1], f.device), product(held, x)
        sums.add_gram(x.T)
        sums.cross = targets[:fitted]
    else:
        sums = Ridge(held.shape[1], targets.shape[1], f.device)
        for rows, wanted in zip(f[:fitted].split(BLOCK), targets[:fitted].split(BLOCK), strict=True):
            sums.add_gram(x := expand(rows))
            sums.cross.addmm_(x.T, wanted)
    errors: dict[float, float] = {}
    scale = float(sums.panels[0].diagonal().mean())
    for gamma in gammas:
        if (solution := solve_symmetric(sums.panels, gamma, sums.cross)) is None:
            break
        error = float((held @ solution - targets[fitted:]).square().mean())
        if gamma < scale and any(
            abs(error - earlier) < SETTLED * error for earlier in list(errors.values())[-1:]
        ):
            break
        errors[gamma] = error
    return errors or {gammas[0]: 0.0}
