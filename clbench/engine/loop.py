"""Pushes a stream through a strategy, from any position between two batches."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from clbench.base.progress import bar, duration, note
from clbench.base.seeds import derive
from clbench.compute.determinism import generator_states, restore_generators, seeded
from clbench.compute.hardware import require_memory
from clbench.contract.scenario import Ask, Rows, Stream
from clbench.contract.strategy import Batch, Context, Task
from clbench.engine.feed import Feed
from clbench.engine.first_task import share_first_task
from clbench.engine.job import Job
from clbench.engine.meters import Meters
from clbench.engine.questions import Questions
from clbench.records.schema import Predictions

FORECAST_AFTER_SECONDS, FORECAST_FROM_SECONDS = 5, 900


@dataclass(frozen=True)
class WholeStream(Task):
    """What a strategy is told if the boundaries are hidden. Each real task ends on a batch of its own."""

    batches: int

    @property
    def steps_per_epoch(self) -> int:
        return self.batches


class Loop:
    shares_first_task = True

    def __init__(self, job: Job, seed: int, meters: Meters, may_hold: bool = True) -> None:
        self.job, self.seed, self.meters = job, seed, meters
        self.stream = stream = job.chosen.stream(seed)
        config, x = job.scenario.config, job.prepared.x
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

        self.whole: Task | None = None
        if not job.boundaries:
            self.whole = WholeStream(
                0, sum(map(len, self.rows)), 1, config.batch_size, sum(task.steps for task in self.tasks)
            )

        shape = self.feed.take(torch.tensor([0])).shape[1:]
        classes = len(stream.classes) if supervised else 0
        backbone = job.backbone.trainable if job.backbone else None
        context = Context(
            job.device, seed, tuple(shape), classes, 1 if self.whole else len(self.tasks), backbone
        )
        with meters.phase("train"):
            self.strategy = job.strategy(job.config, context)
        remedy = "The strategy gathers samples there. Use fewer or smaller samples, or fewer epochs."
        require_memory(job.device, self.strategy.sample_bytes(self.tasks), remedy)
        self.predictions: list[Predictions] = []
        self.inside: list[Predictions] = []
        """Those from inside the current task."""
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
                names = self.inside[0] if self.inside else ()
                inside = {
                    f"anytime_{name}": np.stack([point[name] for point in self.inside]) for name in names
                }
                self.predictions.append(self.evaluate(task) | inside)
                self.step, self.inside = 0, []
                self.progress.update()
                between_batches()

    def _length(self, task: Task) -> int:
        return task.steps + self.strategy.extra_passes * task.steps_per_epoch if self.strategy.learns else 0

    def _train(self, task: Task) -> None:
        strategy = self.strategy
        with self.meters.phase("train"):
            self.feed.hold(self.rows[task.index])
            if self.step == 0 and not (self.whole and task.index):
                strategy.begin_task(self.whole or task)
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
        if not self.whole or task is self.tasks[-1]:
            with self.meters.phase("train"):
                strategy.end_task(self.whole or task)

    def _push(self, task: Task, end: int) -> None:
        started, first = time.monotonic(), self.step
        with self.meters.phase("train"):
            for batch in self._batches(task, end):
                (self.strategy.observe if self.step < task.steps else self.strategy.revisit)(batch)
                self.step += 1
                if self.job.eval_every and self.step <= task.steps:
                    self._evaluate_if_due(task, self.job.eval_every)
                self.progress.update()
                if self.forecast_due and (seconds := time.monotonic() - started) > FORECAST_AFTER_SECONDS:
                    self._forecast(seconds / (self.step - first))
                self.between_batches()

    def _batches(self, task: Task, end: int) -> Iterator[Batch]:
        earlier = sum(other.steps for other in self.tasks[: task.index]) if self.whole else 0
        while self.step < end:
            epoch, done = divmod(self.step, task.steps_per_epoch)
            order = self._order(task, epoch)
            for x, y, host_y in self.feed.batches(order[done * task.batch_size :], task.batch_size):
                batch = Batch(x, y, self.whole or task, earlier + self.step)
                batch.host_y = host_y
                yield batch

    def _order(self, task: Task, epoch: int) -> Rows:
        return self.job.scenario.config.order(self.rows[task.index], self.seed, task.index, epoch)

    def _samples(self, task: Task, steps: int) -> int:
        """How many the strategy has been given after so many steps of this task, counting every epoch."""
        epochs, rest = divmod(steps, task.steps_per_epoch)
        earlier = sum(other.samples * other.epochs for other in self.tasks[: task.index])
        return earlier + epochs * task.samples + rest * task.batch_size

    def _evaluate_if_due(self, task: Task, every: int) -> None:
        if self._samples(task, self.step) // every > self._samples(task, self.step - 1) // every:
            rows = self._order(task, 0)[: self.step * task.batch_size]
            self.inside.append(self._ask(task, rows, self.job.scenario.predict_inside, self.step))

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
        if (
            self.predictions
            and not self.strategy.learns
            and not self.job.scenario.is_incremental(self.stream)
        ):
            return self.predictions[0]
        return self._ask(task, self.rows[task.index], self.job.scenario.predict)

    def _ask(
        self, task: Task, rows: Rows, predict: Callable[[Stream, Ask], Predictions], *step: int
    ) -> Predictions:
        """`rows` are those of the task that have been trained on."""
        trained = np.concatenate([*self.rows[: task.index], rows])
        with seeded(derive(self.seed, "evaluation", task.index, *step), self.job.device):
            with self.meters.phase("train"):
                self.strategy.prepare_eval()
            with self.meters.phase("eval"), self.strategy.evaluating():
                return predict(
                    self.stream, Questions(self.job.spec.name, self.strategy, self.feed, task, trained)
                )

    def state_dict(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.state_dict(),
            "step": self.step,
            "predictions": [{name: torch.from_numpy(a) for name, a in of.items()} for of in self.predictions],
            "inside": [{name: torch.from_numpy(a) for name, a in of.items()} for of in self.inside],
            "generators": generator_states(self.job.device),
            "meters": self.meters.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.strategy.load_state_dict(state["strategy"])
        self.step = state["step"]
        self.predictions, self.inside = (
            [{name: t.numpy() for name, t in of.items()} for of in state[key]]
            for key in ("predictions", "inside")
        )
        restore_generators(state["generators"], self.job.device)
        self.meters.load_state_dict(state["meters"])
