"""Pushes a stream through a strategy, from any position between two batches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.errors import UserError
from clbench.hardware import total_memory
from clbench.job import Job
from clbench.meters import Meters
from clbench.progress import bar
from clbench.randomness import generator_states, restore_generators, seeded
from clbench.records import Predictions
from clbench.scenario import Rows
from clbench.seeds import derive
from clbench.strategy import Batch, Context, Task

EVAL_BATCH = 256


class Loop:
    def __init__(self, job: Job, seed: int, meters: Meters) -> None:
        self.job, self.seed, self.meters = job, seed, meters
        stream, config, self.x = job.stream, job.scenario.config, job.prepared.x
        if job.device.type == "cuda" and self.x.nbytes < total_memory(job.device) / 4:
            self.x = self.x.to(job.device)
        supervised = job.spec.kind == "classification"
        labels = torch.from_numpy(stream.labels) if supervised else torch.full((len(self.x),), -1)
        self.y = labels.to(self.x.device)
        self.rows = list(stream.tasks.values())
        self.tasks = [
            Task(i, len(rows), config.epochs, config.batch_size) for i, rows in enumerate(self.rows)
        ]

        shape = self._take(self._index(self.rows[0][:1])).shape[1:]
        context = Context(job.device, seed, tuple(shape), len(stream.classes) if supervised else 0)
        with meters.phase("train"):
            self.strategy = job.strategy(job.config, context)
        self.predictions: list[Predictions] = []
        self.step = 0
        """Batches done in the current task, which is the first without predictions."""

    def run(self, between_batches: Callable[[], None]) -> None:
        strategy = self.strategy
        # A task's evaluation is its last step.
        lengths = [task.steps + strategy.extra_passes * task.steps_per_epoch + 1 for task in self.tasks]
        done = sum(lengths[: len(self.predictions)]) + self.step
        with bar("Training", sum(lengths), "step", done) as progress:
            for task in self.tasks[len(self.predictions) :]:
                progress.set_description(f"Task {task.index + 1}/{len(self.tasks)}", refresh=False)
                with self.meters.phase("train"):
                    if self.step == 0:
                        strategy.begin_task(task)
                    for batch in self._batches(task):
                        (strategy.observe if batch.step < task.steps else strategy.revisit)(batch)
                        self.step += 1
                        progress.update()
                        between_batches()
                    strategy.end_task(task)
                self.predictions.append(self._evaluate(task))
                self.step = 0
                progress.update()
                if task is not self.tasks[-1]:
                    between_batches()

    def _batches(self, task: Task) -> Iterator[Batch]:
        first_epoch, skip = divmod(self.step, task.steps_per_epoch)
        for epoch in range(first_epoch, task.epochs + self.strategy.extra_passes):
            order = self.job.scenario.config.order(self.rows[task.index], self.seed, task.index, epoch)
            for rows in self._index(order).split(task.batch_size)[skip:]:
                yield Batch(
                    self._take(rows), self.y.index_select(0, rows).to(self.job.device), task, self.step
                )
            skip = 0

    def _index(self, rows: Rows) -> Tensor:
        return torch.from_numpy(rows).to(self.x.device)

    def _take(self, rows: Tensor) -> Tensor:
        """A copy: a slice would let the strategy reach later samples through its storage."""
        x = self.x.index_select(0, rows).to(self.job.device)
        return x.permute(0, 3, 1, 2) if x.ndim == 4 else x

    def _evaluate(self, task: Task) -> Predictions:
        with seeded(derive(self.seed, "evaluation", task.index), self.job.device):
            with self.meters.phase("train"):
                self.strategy.prepare_eval()
            with self.meters.phase("eval"), self.strategy.evaluating():
                return self.job.scenario.predict(self.job.stream, self._ask)

    def _ask(self, method: str, rows: Rows) -> NDArray[Any]:
        what, answers = f"{self.job.spec.name}'s {method}", []
        for part in self._index(rows).split(EVAL_BATCH):
            answer = getattr(self.strategy, method)(self._take(part))
            if not isinstance(answer, Tensor) or answer.shape[:1] != part.shape:
                found = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
                raise UserError(
                    f"{what} gave {found} for {len(part)} samples. Return a tensor, a row for each."
                )
            answer = answer.detach().cpu()
            answers.append(answer.to(torch.promote_types(answer.dtype, torch.float32), copy=True).numpy())
        values = np.concatenate(answers)
        if np.isnan(values).any() or np.isposinf(values).any():  # -inf is the way to rule a class out
            raise UserError(
                f"{what} gave NaN or infinity after task {len(self.predictions) + 1}, so there is no score. "
                "Training has probably diverged: change its settings."
            )
        return values

    def state_dict(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.state_dict(),
            "step": self.step,
            "predictions": [{name: torch.from_numpy(a) for name, a in of.items()} for of in self.predictions],
            "generators": generator_states(self.job.device),
            "meters": self.meters.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.strategy.load_state_dict(state["strategy"])
        self.step = state["step"]
        self.predictions = [{name: t.numpy() for name, t in of.items()} for of in state["predictions"]]
        restore_generators(state["generators"], self.job.device)
        self.meters.load_state_dict(state["meters"])
