"""Avalanche's plugins as strategies, with repairs where a stream makes them go wrong."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from avalanche.training import plugins
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from qpsolvers import ProblemError

from clbench import Task, UserError
from clbench_plugins.avalanche.adapter import Wrapped
from clbench_plugins.gradient.config import OwnPassesConfig, SgdConfig


def _stabilise(importances: Sequence[Mapping[str, Any]], strength: float, lr: float) -> None:
    """Caps each weight's summed importance where the penalty would pull it past its anchor in one step.

    Beyond that SGD oscillates and then diverges, as it does on real features under Avalanche's defaults.
    """
    for name in importances[0]:
        pull = 2 * lr * strength * torch.stack([task[name].data for task in importances]).sum(0)
        for task in importances:
            task[name].data = task[name].data / pull.clamp(min=1)


class Ewc(Wrapped):
    class Config(SgdConfig):
        strength: NonNegativeFloat = 1.0
        """The weight of the penalty. Importance comes from batch gradients, so it depends on the batch
        size."""

    config: Config
    extra_passes = 1

    def plugin(self) -> Any:
        return plugins.EWCPlugin(self.config.strength)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        _stabilise(list(self.method.importances.values()), self.config.strength, self.config.lr)


class Lwf(Wrapped):
    class Config(SgdConfig):
        strength: NonNegativeFloat = 1.0
        """The weight of the distillation loss."""
        temperature: PositiveFloat = 2.0

    config: Config

    def plugin(self) -> Any:
        return plugins.LwFPlugin(self.config.strength, self.config.temperature)


class RepairedMas(plugins.MASPlugin):  # type: ignore[misc]
    def before_backward(self, strategy: Any, **options: Any) -> None:
        strategy.loss += 1e-30  # Avalanche takes a loss of exactly 0 for a missing one, and raises
        super().before_backward(strategy, **options)


class Mas(Wrapped):
    class Config(SgdConfig):
        strength: NonNegativeFloat = 0.001
        """The weight of the penalty. Importance grows with the scale of the features and logits."""
        decay: float = Field(0.5, ge=0, le=1)
        """The share of the earlier tasks' importance that is kept."""

    config: Config
    extra_passes = 1

    def plugin(self) -> Any:
        return RepairedMas(self.config.strength, self.config.decay)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        _stabilise([self.method.importance], self.config.strength, self.config.lr)


class RepairedSi(plugins.SynapticIntelligencePlugin):  # type: ignore[misc]
    """On the CPU, Avalanche's copies of the weights are views that move with them, and SI does nothing."""

    def before_training_exp(self, strategy: Any, **options: Any) -> None:
        super().before_training_exp(strategy, **options)
        _unshare(self.ewc_data[0])

    def before_training_iteration(self, strategy: Any, **options: Any) -> None:
        super().before_training_iteration(strategy, **options)
        _unshare(self.syn_data["old_theta"])


def _unshare(copies: Mapping[str, Any]) -> None:
    for copy in copies.values():
        copy.data = copy.data.clone()


class Si(Wrapped):
    class Config(SgdConfig):
        strength: NonNegativeFloat = 100.0
        """The weight of the penalty. Avalanche clips each weight's importance at 0.001."""

    config: Config

    def plugin(self) -> Any:
        return RepairedSi(self.config.strength)


class MemoryConfig(SgdConfig):
    memory: PositiveInt = 1000
    """The number of samples that are kept."""


def _per_task(strategy: Wrapped, memory: int) -> int:
    """Avalanche's episodic memories grow with each task, so each task gets its share from the start."""
    strategy.exemplars, tasks = memory, strategy.context.tasks
    if memory < tasks:
        raise UserError(f"memory={memory} cannot be shared among {tasks} tasks. Raise it.")
    return memory // tasks


class Agem(Wrapped):
    class Config(MemoryConfig):
        replay: PositiveInt = 64
        """The number of stored samples in each step's reference gradient. Each task gives at least one."""

    config: Config
    unsaved = ("buffer_dataloader", "buffer_dliter", "reference_gradients")

    def plugin(self) -> Any:
        return plugins.AGEMPlugin(
            _per_task(self, self.config.memory), max(self.config.replay, self.context.tasks)
        )

    def rebuild(self) -> None:
        if self.method.buffers:
            self.method.update_memory(self.method.buffers.pop())


class RepairedGem(plugins.GEMPlugin):  # type: ignore[misc]
    def solve_quadprog(self, gradient: torch.Tensor) -> Any:
        try:
            return super().solve_quadprog(gradient)
        except (ProblemError, TypeError):  # the solver gives up with None, and Avalanche computes with that
            raise UserError(
                "gem cannot project its gradient, so there is no score. Training has probably diverged: "
                "lower lr."
            ) from None


class Gem(Wrapped):
    class Config(MemoryConfig):
        margin: NonNegativeFloat = 0.5
        """Avalanche's `memory_strength`, which leans the projection towards the earlier tasks."""

    config: Config
    unsaved = ("G",)

    def plugin(self) -> Any:
        return RepairedGem(_per_task(self, self.config.memory), self.config.margin)


class GDumb(Wrapped):
    class Config(MemoryConfig, OwnPassesConfig):
        passes: PositiveInt = 10
        """The number of shuffled passes over the memory after each task."""
        batch_size: PositiveInt = 16

    config: Config
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Wrapped.presets,
        "mnist": {"memory": 4400, "hidden": (400, 400), "dropout": 0},
    }
    follows_the_stream = False

    def plugin(self) -> Any:
        self.exemplars = self.config.memory
        return plugins.GDumbPlugin(self.config.memory)

    def epochs_for(self, task: Task) -> int:
        return 1

    def begin_task(self, task: Task) -> None:
        self.trainer.train_mb_size, self.trainer.train_epochs = self.config.batch_size, self.config.passes
        self.optimizer.state.clear()  # the network starts afresh, and so must its momentum
