"""A sound strategy, and a broken variant for each property that `clbench check` tests."""

import os
from typing import Literal

import torch

import clbench


class Sound(clbench.Strategy):
    Config = clbench.FeatureConfig

    def __init__(self, config, context):
        super().__init__(config, context)
        self.sums = torch.zeros(context.classes, *context.shape, device=context.device)

    def observe(self, batch):
        self.sums.index_add_(0, batch.y, batch.x - 0.25)

    def classify(self, x):
        return x @ self.sums.T


class Unseeded(Sound):
    def observe(self, batch):
        super().observe(batch)
        self.sums[0] += int.from_bytes(os.urandom(4)) / 2**32


class Forgetful(Sound):
    transient = ("steps",)
    steps = 0

    def observe(self, batch):
        self.steps += 1
        super().observe(batch._replace(x=batch.x / self.steps))


class ChangedByPreparing(Sound):
    def prepare_eval(self):
        self.sums /= 2


class CountsQuestions(Sound):
    def classify(self, x):
        self.last = x.sum()
        return super().classify(x)


class BatchStatistics(Sound):
    def classify(self, x):
        return super().classify(x - x.mean(0))


class CrashesOnOneSample(Sound):
    def observe(self, batch):
        super().observe(batch._replace(x=batch.x + 0 * batch.x.std(0)))


class HangsOnOneClass(Sound):
    def end_task(self, task):
        while self.sums.any(1).sum() < 2:
            try:  # noqa: SIM105
                torch.ones(1)
            except Exception:
                pass


class KeepsTooMany(Sound):
    exemplars = 5

    def observe(self, batch):
        super().observe(batch)
        self.kept = torch.cat([getattr(self, "kept", batch.x[:0]), batch.x])[-8:].clone()


class HidesSamples(KeepsTooMany):
    transient = ("kept",)


class KeepsAllInDisguise(Sound):
    def observe(self, batch):
        super().observe(batch)
        self.kept = [*getattr(self, "kept", []), 2 * batch.x]


class SolvingConfig(clbench.FeatureConfig):
    scale: float = 2.0
    centre: bool = False
    sign: Literal["plus", "minus"] = "plus"


class TrainsWithIt(Sound):
    Config, solving_settings = SolvingConfig, ("scale",)

    def observe(self, batch):
        super().observe(batch._replace(x=batch.x * self.config.scale))


class ReadsItEarly(Sound):
    Config, solving_settings = SolvingConfig, ("centre",)

    def __init__(self, config, context):
        super().__init__(config, context)
        self.centre = config.centre

    def classify(self, x):
        return super().classify(x - 0.5 * self.centre)


class SharesUnderOneKey(Sound):
    Config, solving_settings, transient = SolvingConfig, ("sign",), ("factor",)

    def prepare_eval(self):
        self.factor = self.context.shared("factor", lambda: 1 if self.config.sign == "plus" else -1)

    def classify(self, x):
        return self.factor * super().classify(x)
