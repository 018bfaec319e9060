"""Pushes a stream through a strategy, from any position between two batches."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clbench.base.errors import UserError
from clbench.base.progress import bar, duration, note
from clbench.base.seeds import derive
from clbench.compute.determinism import generator_states, restore_generators, seeded
from clbench.compute.hardware import require_memory
from clbench.contract.scenario import Rows
from clbench.contract.strategy import Batch, Context, Strategy, Task
from clbench.engine.feed import Feed
from clbench.engine.first_task import share_first_task
from clbench.engine.job import Job
from clbench.engine.meters import Meters
from clbench.records.schema import Predictions

EVAL_BATCH, CPU_IMAGE_BATCH = 256, 64
FORECAST_AFTER_SECONDS, FORECAST_FROM_SECONDS = 5, 900


class Loop:
    shares_first_task = True

    def __init__(self, job: Job, seed: int, meters: Meters, may_hold: bool = True) -> None:
        self.job, self.seed, self.meters = job, seed, meters
        stream, config, x = job.stream, job.scenario.config, job.prepared.x
        supervised = job.spec.kind == "classification"
        self.feed = Feed(
            x,
            torch.from_numpy(stream.labels) if supervised else torch.full((len(x),), -1),
            job.device,
            may_hold,
        )
        self.rows = list(stream.tasks.values())
        self.tasks = [
            Task(i, len(rows), config.epochs, config.batch_size) for i, rows in enumerate(self.rows)
        ]

        shape = self.feed.take(torch.tensor([0])).shape[1:]
        classes = len(stream.classes) if supervised else 0
        backbone = job.backbone.trainable if job.backbone else None
        context = Context(job.device, seed, tuple(shape), classes, len(self.tasks), backbone)
        with meters.phase("train"):
            self.strategy = job.strategy(job.config, context)
        remedy = "The strategy gathers samples there. Use fewer or smaller samples, or fewer epochs."
        require_memory(job.device, self.strategy.sample_bytes(self.tasks), remedy)
        self.predictions: list[Predictions] = []
        self.step = 0
        """Batches done in the current task, which is the first without predictions."""

    def run(
        self, between_batches: Callable[[], None], while_waiting: Callable[[], None] = lambda: None
    ) -> None:
        self.while_waiting = while_waiting
        self.between_batches, self.forecast_due = between_batches, self.job.device.type == "cpu"
        lengths = [self._length(task) + 1 for task in self.tasks]  # the evaluation is a task's last step
        self.total, done = sum(lengths), sum(lengths[: len(self.predictions)]) + self.step
        with bar("Training", self.total, "step", done) as self.progress:
            for task in self.tasks[len(self.predictions) :]:
                self.progress.set_description(f"Task {task.index + 1}/{len(self.tasks)}", refresh=False)
                if self.strategy.learns:
                    self._train(task)
                self.predictions.append(self.evaluate(task))
                self.step = 0
                self.progress.update()
                between_batches()

    def _length(self, task: Task) -> int:
        return task.steps + self.strategy.extra_passes * task.steps_per_epoch if self.strategy.learns else 0

    def _train(self, task: Task) -> None:
        strategy = self.strategy
        with self.meters.phase("train"):
            self.feed.hold(self.rows[task.index])
            if self.step == 0:
                strategy.begin_task(task)
        may_share = self.shares_first_task and task.index == 0 and self.step <= task.steps
        if may_share and (start := strategy.shared_start()):
            share_first_task(
                self.job,
                self.seed,
                start,
                self.meters,
                lambda: self._push(task, task.steps),
                self.while_waiting,
            )
            self.progress.initial += task.steps - self.step  # or the skipped steps would count as speed
            self.progress.update(task.steps - self.step)
            self.step = task.steps
        self._push(task, self._length(task))
        with self.meters.phase("train"):
            strategy.end_task(task)

    def _push(self, task: Task, end: int) -> None:
        started, first = time.monotonic(), self.step
        with self.meters.phase("train"):
            for batch in self._batches(task, end):
                (self.strategy.observe if batch.step < task.steps else self.strategy.revisit)(batch)
                self.step += 1
                self.progress.update()
                if self.forecast_due and (seconds := time.monotonic() - started) > FORECAST_AFTER_SECONDS:
                    self._forecast(seconds / (self.step - first))
                self.between_batches()

    def _batches(self, task: Task, end: int) -> Iterator[Batch]:
        while self.step < end:
            epoch, done = divmod(self.step, task.steps_per_epoch)
            order = self.job.scenario.config.order(self.rows[task.index], self.seed, task.index, epoch)
            for x, y, host_y in self.feed.batches(order[done * task.batch_size :], task.batch_size):
                batch = Batch(x, y, task, self.step)
                batch.host_y = host_y
                yield batch

    def _forecast(self, seconds_per_step: float) -> None:
        self.forecast_due = False
        if (left := seconds_per_step * (self.total - self.progress.n)) > FORECAST_FROM_SECONDS:
            preset = self.strategy.small_preset
            smaller = preset not in (None, self.job.preset)
            advice = (
                f"Use a GPU, or --preset {preset} for a small model." if smaller else "A GPU would be faster."
            )
            note(f"At this rate the run will take about {duration(left)} on this CPU. {advice}")

    def evaluate(self, task: Task) -> Predictions:
        if self.predictions and not self.strategy.learns:
            return self.predictions[0]
        with seeded(derive(self.seed, "evaluation", task.index), self.job.device):
            with self.meters.phase("train"):
                self.strategy.prepare_eval()
            with self.meters.phase("eval"), self.strategy.evaluating():
                questions = Questions(self.job.spec.name, self.strategy, self.feed, task)
                return self.job.scenario.predict(self.job.stream, questions)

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


class Questions:
    """The scenario's access to the strategy after a task."""

    def __init__(self, name: str, strategy: Strategy, feed: Feed, task: Task) -> None:
        self.name, self.strategy, self.feed, self.task = name, strategy, feed, task

    def offers(self, method: str) -> bool:
        return hasattr(self.strategy, method)

    def __call__(self, method: str, rows: Rows) -> NDArray[Any]:
        what, answers = f"{self.name}'s {method}", []
        on_cpu = self.feed.x.ndim == 4 and self.feed.device.type == "cpu"  # small batches stay in its caches
        for part in torch.from_numpy(rows).split(CPU_IMAGE_BATCH if on_cpu else EVAL_BATCH):
            answer = getattr(self.strategy, method)(self.feed.take(part))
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
                f"{what} gave NaN or infinity after task {self.task.index + 1}, so there is no score. "
                "Training has probably diverged: change its settings."
            )
        return values
