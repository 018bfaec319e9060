"""The adapter against Avalanche driven directly, and the repairs."""

import numpy as np
import pytest
import torch
from avalanche import training
from avalanche.benchmarks import benchmark_from_datasets, with_classes_timeline
from avalanche.training import plugins
from torch.testing import assert_close

import clbench
from clbench import Batch, Context, Task
from clbench.conformance.properties import Candidate
from clbench_plugins.avalanche import methods
from clbench_plugins.avalanche.adapter import Wrapped
from clbench_plugins.avalanche.state import dataset


@pytest.mark.parametrize(
    ("name", "direct", "options"),
    [
        ("naive", training.Naive, {}),
        ("ewc", training.EWC, {"ewc_lambda": 1}),
        ("lwf", training.LwF, {"alpha": 1, "temperature": 2}),
        ("mas", training.MAS, {"lambda_reg": 0.001, "alpha": 0.5}),
    ],
)
def test_wrapped_equals_avalanche_driven_directly(name, direct, options):
    candidate = Candidate(name, {"hidden": [8], "momentum": 0.5}, "cpu")
    loop, job = candidate.run(), candidate.usual
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(192, 8), torch.nn.ReLU(), torch.nn.Linear(8, 4))
    trainer = direct(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.1, 0.5),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=10,
        evaluator=None,
        **options,
    )
    x, y = job.prepared.x, torch.from_numpy(job.stream.labels)
    data = [dataset(x[rows], y[rows]) for rows in job.stream.tasks.values()]
    stream = with_classes_timeline(benchmark_from_datasets(train=data)).train_stream
    for experience, predicted in zip(stream, loop.predictions, strict=True):
        trainer.train(experience, shuffle=False)
        assert np.array_equal(predicted["answers"], model(x[job.stream.held_out["test"]]).detach())


def test_si_finds_the_importance_that_its_definition_gives():
    torch.manual_seed(0)
    strategy = methods.Si(methods.Si.Config(lr=1), Context(torch.device("cpu"), 0, (3,), 2))
    x, y, task = 0.01 * torch.randn(20, 3), torch.arange(20) % 2, Task(0, 20, 1, 10)
    weight, bias = (p.detach().clone().requires_grad_() for p in strategy.network.parameters())
    start, path = weight.detach().clone(), 0
    strategy.begin_task(task)
    for step, (xs, ys) in enumerate(zip(x.split(10), y.split(10), strict=True)):
        strategy.observe(Batch(xs, ys, task, step))
        dw, db = torch.autograd.grad(
            torch.nn.functional.cross_entropy(xs @ weight.T + bias, ys), [weight, bias]
        )
        weight, bias, path = weight - dw, bias - db, path + dw * dw
    strategy.end_task(task)
    expected = (path / ((weight - start) ** 2 + 1e-7)).clamp(max=0.001).flatten()
    assert_close(strategy.method.ewc_data[1]["0.weight"].data, expected.detach())


@pytest.mark.parametrize("name", ["ewc", "mas"])
def test_a_penalty_too_steep_for_sgd_holds_the_weights_instead_of_diverging(name):
    candidate = Candidate(name, {"strength": 1e12}, "cpu")
    first, *_, last = (predicted["answers"] for predicted in candidate.run().predictions)
    assert np.abs(last - first).max() < 1


@pytest.mark.parametrize("second", [[0, 1e10], [1e10, 0]], ids=["no solution", "singular"])
def test_gem_says_why_it_cannot_project_a_gradient_that_has_diverged(second):
    plugin = methods.RepairedGem(1, 0.5)
    plugin.G = torch.tensor([[1e10, 0], second])
    with pytest.raises(clbench.UserError, match="diverged: lower lr"):
        plugin.solve_quadprog(torch.tensor([1e10, -1e10]))


def test_mas_survives_a_loss_of_zero():
    strategy = methods.Mas(methods.Mas.Config(), Context(torch.device("cpu"), 0, (1,), 2))
    strategy.network[0].bias.data[0] = 1000
    for index in range(2):
        task = Task(index, 1, 1, 1)
        strategy.begin_task(task)
        strategy.observe(Batch(torch.ones(1, 1), torch.tensor([0]), task, 0))
        strategy.end_task(task)
    assert strategy.classify(torch.ones(1, 1)).argmax() == 0


class Replay(Wrapped):
    exemplars = 20

    def plugin(self):
        return plugins.ReplayPlugin(mem_size=20)


class Unrepaired(Wrapped):
    def plugin(self):
        return plugins.AGEMPlugin(5, 10)


def test_a_plugin_with_a_memory_is_wrapped_in_a_few_lines():
    clbench.check(Replay)


def test_state_that_cannot_be_saved_is_named():
    with pytest.raises(AssertionError, match=r"Cannot save AGEMPlugin\.buffer_dataloader.*`unsaved`"):
        clbench.check(Unrepaired)
