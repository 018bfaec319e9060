"""One training step of an MAE method, compiled and plain."""

import torch

from clbench import Batch, Context, Strategy, Task
from clbench.discovery import registry
from support.toys import SMALL_MAE


def second_task_step(name, device, **settings):
    """The strategy, and its loss and gradients at the initial weights."""
    method, _ = registry.load(registry.installed().strategy(name), Strategy)
    torch.manual_seed(0)
    strategy = method(method.Config(**SMALL_MAE | settings), Context(torch.device(device), 0, (3, 8, 8), 0))
    x, first, found = torch.randint(256, (6, 3, 8, 8), dtype=torch.uint8).to(device), Task(0, 6, 1, 6), {}
    if strategy.extra_passes:
        strategy.revisit(Batch(x, None, first, 1))
    strategy.end_task(first)
    loss, weights = strategy.loss, [w for group in strategy.optimizer.param_groups for w in group["params"]]
    strategy.loss = lambda x: found.setdefault("loss", loss(x))
    strategy.adjust_gradients = lambda: found.update(gradients=torch.cat([w.grad.flatten() for w in weights]))
    strategy.observe(Batch(x.flip(2), None, Task(1, 6, 1, 6), 0))
    return strategy, found


def assert_compiled_step_is_plain(name, device, mixed_precision, tolerance):
    (_, plain), (strategy, fast) = (
        second_task_step(name, device, mixed_precision=mixed_precision, compile=wish)
        for wish in (False, True)
    )
    assert strategy.compiler.compiled
    assert not strategy.compiler.failed
    for key, expected in plain.items():
        assert (fast[key] - expected).norm() <= tolerance * expected.norm(), key
