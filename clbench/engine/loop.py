"""Pushes a stream through a strategy, from any position between two batches."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from clbench.base.errors import UserError
from clbench.base.progress import bar, duration, note
from clbench.base.seeds import derive
from clbench.compute.determinism import generator_states, restore_generators, seeded
from clbench.compute.hardware import require_memory
from clbench.contract.scenario import Ask, Rows, Stream
from clbench.contract.state import layout
from clbench.contract.strategy import Batch, Context, Task
from clbench.engine.feed import Feed
from clbench.engine.first_task import share_first_task
from clbench.engine.growth import Visit, restore
from clbench.engine.job import Job
from clbench.engine.meters import Meters
from clbench.engine.questions import Questions
from clbench.records.schema import Predictions

FORECAST_AFTER_SECONDS, FORECAST_FROM_SECONDS = 5, 900
MOST_SHOWN = 4
"""Logged values in the progress bar."""


@dataclass(frozen=True)
class WholeStream(Task):
    """What a strategy is told if the boundaries are hidden. Each real task ends on a batch of its own."""

    batches: int

    @property
    def steps_per_epoch(self) -> int:
        return self.batches


def evaluation_seed(seed: int, task: int, *step: int) -> int:
    return derive(seed, "evaluation", task, *step)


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
        tasks, backbone = 1 if self.whole else len(self.tasks), self._encoder if job.backbone else None
        self.encoder: Any = None
        """The last one that the strategy has built."""
        context = Context(
            job.device,
            seed,
            tuple(shape),
            classes,
            tasks,
            backbone,
            self._log,
            meters.flops.steps,
            job.prepared.inner_features,
            job.inputs.bands,
            job.start if job.starts else None,
            self._shared,
        )
        with meters.phase("train"):
            self.strategy = job.strategy(job.config, context)
        self.taken = [self._within_budget(task) for task in self.tasks]
        """The tasks as the strategy takes them. Evaluations inside a task follow the budget even so."""
        if not job.eval_every:
            self.tasks = self.taken
        remedy = "The strategy gathers samples there. Use fewer or smaller samples, or fewer epochs."
        require_memory(job.device, self.strategy.sample_bytes(self.taken), remedy)
        self.predictions: list[Predictions] = []
        self.inside: list[Predictions] = []
        """Those from inside the current task."""
        self.before: Predictions = {}
        """Those of a pretrained start, until they join the first task's."""
        self.step = 0
        """Batches done in the current task, which is the first without predictions."""

    def _encoder(self) -> tuple[torch.nn.Module, int]:
        assert self.job.backbone
        self.encoder, width = self.job.backbone.trainable(self.job.device)
        return self.encoder, width

    def _shared(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        return compute()

    def _log(self, name: str, value: torch.Tensor | float) -> None:
        self.meters.log(name, value)
        if hasattr(self, "progress") and self.meters.log.read_if_due():
            self.progress.set_postfix(dict(list(self.meters.log.latest.items())[:MOST_SHOWN]), refresh=False)
            self.progress.update(0)

    def _within_budget(self, task: Task) -> Task:
        if not 0 < (epochs := self.strategy.epochs_for(task)) <= task.epochs:
            raise UserError(
                f"{self.job.spec.name} is set to take {epochs} epochs, but the scenario allows "
                f"{task.epochs}. Take fewer, or raise the budget with --scenario-set epochs={epochs}."
            )
        return replace(task, epochs=epochs)

    def run(
        self,
        between_batches: Callable[[], None],
        while_waiting: Callable[[], None] = lambda: None,
        only_first_task: bool = False,
    ) -> None:
        self.while_waiting = while_waiting
        self.between_batches, self.forecast_due = between_batches, self.job.device.type == "cpu"
        lengths = [
            self._length(task) + 1 for task in self.tasks[: 1 if only_first_task else None]
        ]  # with the evaluation
        self.total, done = sum(lengths), sum(lengths[: len(self.predictions)]) + self.step
        if len(self.predictions) == len(self.tasks):  # resumed after the end, where a kept model needs this
            with seeded(evaluation_seed(self.seed, len(self.tasks) - 1), self.job.device):
                self.strategy.prepare_eval()
        with bar("Training", self.total, "step", done) as self.progress:
            for task in self.tasks[len(self.predictions) :]:
                self.progress.set_description(f"Task {task.index + 1}/{len(self.tasks)}", refresh=False)
                if self.strategy.learns:
                    if self.job.starts and not (task.index or self.step or self.before or only_first_task):
                        self.before = self._ask(task, self.rows[0][:0], self.job.scenario.predict, 0)
                    self._train(task)
                if only_first_task:
                    return self.meters.log.end_task(1)
                names = self.inside[0] if self.inside else ()
                inside = {
                    f"anytime_{name}": np.stack([point[name] for point in self.inside]) for name in names
                }
                before = {f"start_{name}": values for name, values in self.before.items()}
                self.predictions.append(self.evaluate(task) | inside | before)
                self.meters.log.end_task(task.index + 1)
                self.step, self.inside, self.before = 0, [], {}
                self.progress.update()
                between_batches()

    def _length(self, task: Task) -> int:
        return task.steps + self.strategy.extra_passes * task.steps_per_epoch if self.strategy.learns else 0

    def _train(self, task: Task) -> None:
        strategy = self.strategy
        with self.meters.phase("train"):
            self.feed.hold(self.rows[task.index])
        if self.step == 0 and not (self.whole and task.index):
            with self.meters.training():
                strategy.begin_task(self._told(task))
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
            with self.meters.training():
                strategy.end_task(self._told(task))

    def _told(self, task: Task) -> Task:
        return self.whole or self.taken[task.index]

    def _push(self, task: Task, end: int) -> None:
        started, first = time.monotonic(), self.step
        with self.meters.phase("train"):
            for batch in self._batches(task, end):
                if not self.taken[task.index].steps <= self.step < task.steps:
                    hook = self.strategy.observe if self.step < task.steps else self.strategy.revisit
                    self.meters.flops.step(
                        f"{task.index} {self.step < task.steps} {len(batch.y)}", hook, batch
                    )
                self.step += 1
                if self.job.eval_every and self.step <= task.steps:
                    self._evaluate_if_due(task, self.job.eval_every)
                self.progress.update()
                if self.forecast_due and (seconds := time.monotonic() - started) > FORECAST_AFTER_SECONDS:
                    self._forecast(seconds / (self.step - first))
                self.between_batches()

    def _batches(self, task: Task, end: int) -> Iterator[Batch]:
        earlier = sum(other.steps for other in self.tasks[: task.index]) if self.whole else 0
        earlier_samples = sum(other.samples for other in self.tasks[: task.index]) if self.whole else 0
        while self.step < end:
            epoch, done = divmod(self.step, task.steps_per_epoch)
            order = self._order(task, epoch)[done * task.batch_size :]
            places = (earlier_samples + self.feed.slots[order]).split(task.batch_size)
            for (x, y, host_y), own in zip(self.feed.batches(order, task.batch_size), places, strict=True):
                batch = Batch(x, y, self._told(task), earlier + self.step)
                batch.host_y, batch.places = host_y, own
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
        with seeded(evaluation_seed(self.seed, task.index, *step), self.job.device):
            with self.meters.training():
                self.strategy.prepare_eval()
            with self.meters.phase("eval"), self.strategy.evaluating():
                return predict(
                    self.stream, Questions(self.job.spec.name, self.strategy, self.feed, task, trained)
                )

    def history(self) -> list[Visit]:
        """What the strategy has been shown so far."""
        done = len(self.predictions)
        shown = [*self.rows[:done]]
        if self.step:
            shown.append(self._order(self.tasks[done], 0)[: self.step * self.tasks[done].batch_size])
        if self.whole and shown:
            shown, done = [np.concatenate(shown)], done == len(self.tasks)
        return [
            Visit(self._told(task), self.feed.host_y[rows].unique().tolist(), task.index < done)
            for task, rows in zip(self.tasks, shown if self.strategy.learns else (), strict=False)
        ]

    def state_dict(self) -> dict[str, Any]:
        return {
            "strategy": self.strategy.state_dict(),
            "layout": layout(self.strategy),
            "step": self.step,
            "predictions": [{name: torch.from_numpy(a) for name, a in of.items()} for of in self.predictions],
            "inside": [{name: torch.from_numpy(a) for name, a in of.items()} for of in self.inside],
            "before": [{name: torch.from_numpy(a) for name, a in self.before.items()}],
            "generators": generator_states(self.job.device),
            "meters": self.meters.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        self.predictions, self.inside, (self.before,) = (
            [{name: t.numpy() for name, t in of.items()} for of in state[key]]
            for key in ("predictions", "inside", "before")
        )
        self.strategy = restore(
            self.strategy,
            lambda fresh: fresh.load_state_dict(state["strategy"]),
            state["layout"],
            self.history(),
        )
        restore_generators(state["generators"], self.job.device)
        self.meters.load_state_dict(state["meters"])
