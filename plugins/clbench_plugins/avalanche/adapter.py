"""Runs Avalanche's trainer, with any of its plugins, on what the runner has pushed."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.core import SupervisedPlugin
from avalanche.training import Naive

from clbench import Batch, Context, Task
from clbench_plugins.avalanche.state import dataset, pack, unpack
from clbench_plugins.gradient.base import Sgd, SgdConfig

warnings.filterwarnings("ignore", "No loggers specified", module="avalanche")


class RunnersBatches(SupervisedPlugin):  # type: ignore[misc]
    """Replaces Avalanche's loader, so that it trains on the runner's very batches, through all epochs."""

    def __init__(self, batches: list[Batch]) -> None:
        super().__init__()
        self.batches = batches

    def before_training_exp(self, strategy: Any, **_: Any) -> None:
        strategy.dataloader = [[batch.x, batch.y, torch.zeros_like(batch.y)] for batch in self.batches]


class Wrapped(Sgd):
    """Avalanche's `Naive`. For another method, override `plugin`.

    Avalanche pulls a whole experience where the runner pushes batches. So a task's batches wait, and are
    trained on in their order when it ends. Avalanche never gets a later task.
    """

    transient: ClassVar[tuple[str, ...]] = ("trainer", "method", "waiting")
    unsaved: ClassVar[tuple[str, ...]] = ()
    """Attributes of the plugin that are scratch space, or that `rebuild` makes."""
    follows_the_stream: ClassVar[bool] = True
    """If not, Avalanche's own loader serves the data, shuffled."""

    def __init__(self, config: SgdConfig, context: Context) -> None:
        super().__init__(config, context)
        self.waiting: list[Batch] = []
        self.seen: set[int] = set()
        self.method = self.plugin()
        plugins = [RunnersBatches(self.waiting), self.method] if self.follows_the_stream else [self.method]
        self.trainer = Naive(
            model=self.network,
            optimizer=self.optimizer,
            criterion=torch.nn.CrossEntropyLoss(),
            device=context.device,
            plugins=plugins,
            evaluator=None,
        )
        self.trainer.make_optimizer()  # or its first task after a resume would clear the momentum

    def plugin(self) -> Any:
        return SupervisedPlugin()

    def rebuild(self) -> None:
        """Makes the `unsaved` attributes of `self.method` from its other ones."""

    def sample_bytes(self, tasks: Sequence[Task]) -> float:
        return max(task.samples * (task.epochs + 1) for task in tasks) * self.context.sample_bytes

    def begin_task(self, task: Task) -> None:
        self.trainer.train_mb_size = task.batch_size

    def observe(self, batch: Batch) -> None:
        self.waiting.append(batch)

    def revisit(self, batch: Batch) -> None:
        """A plugin makes its extra pass itself, over the experience. It is declared for the record."""

    def can_checkpoint(self) -> bool:
        return not self.waiting

    def end_task(self, task: Task) -> None:
        epoch = self.waiting[: task.steps_per_epoch]
        data = dataset(torch.cat([b.x for b in epoch]).cpu(), torch.cat([b.y for b in epoch]).cpu())
        (experience,) = benchmark_from_datasets(train=[data]).train_stream
        present = set(data.targets.uniques)
        experience.current_experience, experience.task_labels = task.index, [0]
        experience.classes_in_this_experience, experience.previous_classes = present, self.seen
        experience.classes_seen_so_far = self.seen = self.seen | present

        self.trainer.train(experience, eval_streams=[], shuffle=not self.follows_the_stream, pin_memory=False)
        self.waiting.clear()
        self.network = self.trainer.model  # a plugin may have replaced it
        self.optimizer.zero_grad()
        # Every run goes the way of a resumed one. That makes them equal, and frees the experience.
        self._restore_plugins(self._plugins_state())

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"plugins": self._plugins_state()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._restore_plugins(state["plugins"])

    def _plugins_state(self) -> list[dict[str, Any]]:
        return [
            {
                n: pack(v, f"{type(plugin).__name__}.{n}")
                for n, v in vars(plugin).items()
                if n not in self.unsaved
            }
            for plugin in (self.method, self.trainer.clock)
        ]

    def _restore_plugins(self, states: list[dict[str, Any]]) -> None:
        for plugin, state in zip((self.method, self.trainer.clock), states, strict=True):
            vars(plugin).update({name: unpack(value, self.network) for name, value in state.items()})
        self.rebuild()
