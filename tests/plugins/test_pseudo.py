"""The closed form against Monte Carlo, and float32 sums against float64."""

import math

import pytest
import torch

from clbench_plugins.analytic.numerics import ridge, triangle
from clbench_plugins.analytic.numerics.pseudo import add_expected, add_sampled
from clbench_plugins.analytic.numerics.ridge import Ridge

CPU = torch.device("cpu")


def dense(sums):
    gram = sums.cross.new_zeros(len(sums.cross), len(sums.cross))
    for a, b, panel in sums.spans():
        gram[a:b, a:] = panel
    return gram.triu() + gram.triu(1).T


def problem(features, width, offset=1.0):
    generator = torch.Generator().manual_seed(0)
    buffer = (2 * torch.rand(width, features, generator=generator) - 1) / features**0.5
    mu = offset * torch.randn(3, features, generator=generator).double()
    return buffer, mu, 0.2 + torch.rand(3, features, generator=generator).double()


@pytest.mark.parametrize("features", [1, 2, 8, 64])  # with few features, correlations come close to 1
def test_the_closed_form_matches_monte_carlo(features, monkeypatch):
    monkeypatch.setattr(triangle, "PANEL", 16)
    buffer, mu, sigma = problem(features, 40)
    counts = torch.tensor([300_000, 0, 100_000])
    sums = Ridge(40, 3, CPU)
    add_expected(sums, buffer, mu, sigma, counts)

    y = torch.repeat_interleave(counts)
    z = torch.randn(len(y), features, generator=torch.Generator().manual_seed(1))
    x = ((mu[y] + sigma[y] * z) @ buffer.double().T).relu()
    standard_error = (x.square().T @ x.square()).sqrt()
    assert ((dense(sums) - x.T @ x).abs() <= 5 * standard_error + 2e-4 * (x.T @ x).diagonal().max()).all()
    assert (dense(sums) - x.T @ x).norm() < 0.005 * (x.T @ x).norm()
    cross = x.T @ torch.nn.functional.one_hot(y).double()
    assert (sums.cross - cross).norm() < 0.005 * cross.norm()


@pytest.mark.parametrize(("features", "limit"), [(2, 2e-4), (8, 1e-4), (64, 1e-5), (1024, 1e-5)])
def test_truncation_against_the_exact_kernel_for_mean_zero(features, limit):
    """E[x_i x_j] = s_i s_j (sin a + (pi - a) cos a) / 2 pi for units at an angle a (Cho and Saul, 2009)."""
    buffer, mu, sigma = problem(features, 200, offset=0)
    sums = Ridge(200, 3, CPU)
    add_expected(sums, buffer.double(), mu, sigma, torch.tensor([1, 0, 0]))
    units = buffer * sigma[0]
    scale = torch.outer(units.norm(dim=1), units.norm(dim=1))
    angle = (units @ units.T / scale).clamp(-1, 1).acos()
    exact = (angle.sin() + (math.pi - angle) * angle.cos()) / (2 * math.pi)
    assert (dense(sums) / scale - exact).abs().max() < limit
    assert torch.linalg.eigvalsh(dense(sums)).min() > -1e-12


@pytest.mark.parametrize("sampled", [True, False])
@pytest.mark.parametrize(
    ("features", "offset", "noise", "gamma", "precisions"),
    [
        (256, 1, 1, 0.1, [torch.float32]),
        (4, 1, 1, 1e-3, [torch.float32, torch.float64]),
        (64, 100, 1, 0.1, [torch.float32, torch.float64]),
        (64, 1, 0, 0.1, [torch.float32]),
        (4, 1, 1, 1e3, [torch.float32]),
    ],
)
def test_float32_is_kept_only_where_it_gives_the_same_weights(
    sampled, features, offset, noise, gamma, precisions
):
    buffer, mu, sigma = problem(features, 600, offset)
    counts, tried = torch.tensor([5000, 3000, 4000]), []

    def summed(dtype):
        tried.append(dtype)
        sums = Ridge(600, 3, CPU)
        if sampled:
            add_sampled(sums, buffer.to(dtype), mu, noise * sigma, counts, torch.Generator().manual_seed(0))
        else:
            add_expected(sums, buffer.to(dtype), mu, noise * sigma, counts)
        return sums

    weights = ridge.solve_cheaply(summed, True, gamma)
    assert tried == precisions
    exact = summed(torch.float64)
    expected = torch.linalg.solve(dense(exact) + gamma * torch.eye(600, dtype=torch.float64), exact.cross)
    assert (weights - expected).norm() < ridge.TOLERANCE * expected.norm()
