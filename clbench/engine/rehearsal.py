"""Tries the steps that need the most GPU memory first, so that a run that cannot fit does not fail hours
later."""

import gc

import torch

from clbench.base.errors import UserError
from clbench.compute.determinism import seeded
from clbench.compute.hardware import available_memory, is_out_of_memory
from clbench.contract.strategy import Batch, Task
from clbench.engine.job import Job
from clbench.engine.loop import Loop
from clbench.engine.meters import Meters

STEPS = 2
"""The optimiser's state exists from the second step on."""


def is_due(job: Job) -> bool:
    return job.device.type == "cuda" and job.strategy.rehearses and len(job.stream.tasks) > 1


def rehearse(job: Job) -> None:
    """A strategy of its own takes a few steps of two tasks, and is thrown away. The run is not affected."""
    free = available_memory(job.device)
    try:
        with seeded(0, job.device):
            _steps(Loop(job, 0, Meters(job.device), may_hold=False))
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"{job.spec.name} does not fit into the {free / 1e9:.1f} GB that are free on "
            f"{job.device}, as a trial of its "
            "later tasks shows. Stop other programs there, use a larger GPU, or choose a smaller model or "
            "--scenario-set batch_size."
        ) from error
    finally:
        gc.collect()


def _steps(loop: Loop) -> None:
    strategy, size = loop.strategy, min(loop.tasks[0].batch_size, max(task.samples for task in loop.tasks))
    # Nothing reads this. It takes the place of the samples that the strategy will have gathered.
    gathered = torch.empty(int(strategy.sample_bytes(loop.tasks)), dtype=torch.uint8, device=loop.job.device)
    rows = torch.from_numpy(loop.rows[0])[torch.arange(size) % len(loop.rows[0])]
    for index in range(2):
        strategy.begin_task(task := Task(index, size, STEPS, size))
        for step in range(STEPS + strategy.extra_passes):
            batch = Batch(loop.feed.take(rows), loop.feed.y[rows], task, step)
            (strategy.observe if step < STEPS else strategy.revisit)(batch)
        strategy.end_task(task)
    del gathered
