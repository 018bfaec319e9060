import pytest
import torch
from torch.testing import assert_close

from clbench import Batch, Context
from clbench_plugins.analytic import blockwise, moment_ridge
from clbench_plugins.analytic.numerics import discriminant
from clbench_plugins.analytic.numerics.discriminant import Discriminant, Moments


def clouds(counts, seed=0, features=30, distance=0.4):
    centres = distance * torch.randn(len(counts), features, generator=torch.Generator().manual_seed(99))
    generator = torch.Generator().manual_seed(seed)
    y = torch.repeat_interleave(torch.tensor(counts))
    y = y[torch.randperm(len(y), generator=generator)]
    return centres[y] + torch.randn(len(y), features, generator=generator), y


def trained(x, y, batch=10, classes=3):
    config = moment_ridge.MomentRidgeConfig(buffer=96)
    strategy = moment_ridge.MomentRidge(config, Context(torch.device("cpu"), 0, x.shape[1:], classes))
    for part in zip(x.split(batch), y.split(batch), strict=True):
        strategy.observe(Batch(*part, None, 0))
    strategy.prepare_eval()
    return strategy


def moments(x, y):
    """Of equal weights, in eight folds."""
    x, classes = x.double(), int(y.max()) + 1
    cell = y * 8 + (torch.nn.functional.one_hot(y).cumsum(0).gather(1, y[:, None])[:, 0] - 1) // 5 % 8
    masses = torch.bincount(cell, minlength=8 * classes).double()
    sums = x.new_zeros(8 * classes, x.shape[1]).index_add_(0, cell, x)
    residuals = x - (sums / masses[:, None])[cell]
    return Moments(
        [residuals.T @ residuals], sums.view(classes, 8, -1), masses.view(-1, 8), masses.view(-1, 8)
    )


def recalls(scores, y):
    return torch.stack([(scores.argmax(1)[y == c] == c).float().mean() for c in y.unique()])


def test_it_equals_its_equations_sample_by_sample(monkeypatch):
    monkeypatch.setattr(discriminant, "RIDGES", [0.5])
    monkeypatch.setattr(discriminant, "PRIOR_FOLDS", 1e-9)
    f, y = clouds([200, 60, 17])
    strategy = trained(f, y)
    x, cells = (f.double() @ strategy.buffer.double().T).relu(), {}
    for i, c in enumerate(y.tolist()):
        n = int((y[: i + 1] == c).sum())
        cells.setdefault((c, (n - 1) // 5 % 8), []).append((1 / ((n + 1) / (i + 1 + 3) + 0.2 / 3), x[i]))
    mass = {cell: sum(v for v, _ in rows) for cell, rows in cells.items()}
    mean = {cell: sum(v * row for v, row in rows) / mass[cell] for cell, rows in cells.items()}
    scatter = sum(
        v * torch.outer(row - mean[k], row - mean[k]) for k, rows in cells.items() for v, row in rows
    )
    precision = torch.linalg.inv(scatter + 0.5 * scatter.diagonal().mean() * torch.eye(96))
    scores = []
    for c in range(3):
        own = [cell for cell in cells if cell[0] == c]
        centre = sum(mass[k] * mean[k] for k in own) / sum(mass[k] for k in own)
        offsets = {k: mean[k] - centre for k in own}
        pairs = [(mass[j] * mass[k], offsets[j] @ precision @ offsets[k]) for j in own for k in own if j != k]
        noise = -sum(w * dot for w, dot in pairs) / sum(w for w, _ in pairs)
        n = sum(mass[k] for k in own) ** 2 / sum(v**2 for k in own for v, _ in cells[k])
        scores.append(x @ precision @ centre - (centre @ precision @ centre - n / (n + 1) * noise) / 2)
    expected = torch.stack(scores, 1)
    found = strategy.classify(f)
    found, expected = ((s - s.mean(1, keepdim=True)) for s in (found, expected))
    assert_close(found / found.std(), expected / expected.std(), atol=0.02, rtol=0)


def test_a_rare_class_is_recalled_as_often_as_a_common_one():
    x, y = clouds([2000, 2000], 1, 200, 0.12)
    weights = [Discriminant(moments(*clouds([2000, 25], seed, 200, 0.12))).best() for seed in range(2, 62)]
    common, rare = torch.stack([recalls(x.double() @ w[:-1] + w[-1], y) for w in weights]).mean(0)
    assert min(common, rare) > 0.7
    assert abs(common - rare) < 0.05


@pytest.mark.parametrize("ridge", [0.01, 0.3, 10])
def test_the_predicted_accuracy_is_that_on_new_samples(ridge):
    (x, y), errors = clouds([3000, 3000], 1, 150, 0.15), []
    for seed in range(2, 10):
        predicted, weights = Discriminant(moments(*clouds([300, 60], seed, 150, 0.15))).fit(ridge)
        errors.append(predicted - recalls(x.double() @ weights[:-1] + weights[-1], y).mean())
    assert abs(sum(errors) / len(errors)) < 0.025


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_neither_the_features_scale_nor_the_batches_matter(scale, monkeypatch):
    f, y = clouds([200, 60, 17])
    expected = trained(f, y).classify(f)
    monkeypatch.setattr(blockwise, "BLOCK", 16)
    assert_close(trained(f * scale, y, batch=7).classify(f * scale), expected, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("copies", [1, 7])
def test_without_any_spread_it_is_the_nearest_mean(copies):
    f, y = clouds([1, 1, 1])
    assert (
        trained(f.repeat(copies, 1), y.repeat(copies), classes=4).classify(f).argmax(1).tolist() == y.tolist()
    )


def test_many_classes_of_a_few_samples_do_better_than_by_their_nearest_mean():
    counts = [12, 9, 7, 5, 4, 3, 2, 2, 1, 1] * 2
    (x, y), found, nearest = clouds([100] * 20, 1, distance=0.8), 0, 0
    for seed in range(2, 8):
        f, labels = clouds(counts, seed, distance=0.8)
        strategy = trained(f, labels, classes=20)
        expanded, known = ((rows @ strategy.buffer.T).relu() for rows in (x, f))
        means = torch.stack([known[labels == c].mean(0) for c in range(20)])
        found += recalls(strategy.classify(x), y).mean()
        nearest += recalls(-torch.cdist(expanded, means), y).mean()
    assert found > nearest
