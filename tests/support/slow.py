"""A strategy for sweeps, which is given as a file. It misbehaves on demand, and logs its steps."""

import os
import signal
import time
from pathlib import Path

import torch

import clbench


class Config(clbench.FeatureConfig):
    fault: str = ""


class Logging(clbench.Strategy):
    Config = Config

    def __init__(self, config, context):
        super().__init__(config, context)
        self.weights = torch.zeros(context.classes, *context.shape)

    def observe(self, batch):
        with Path(f"steps-{self.context.seed}").open("a") as log:
            print(batch.task.index, batch.step, os.getpid(), torch.get_num_threads(), file=log)
        if not Path("mended").exists():
            if self.config.fault == "raises":
                raise ValueError("on purpose")
            if self.config.fault == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.config.fault == "dawdles":
                time.sleep(1)
        self.weights.index_add_(0, batch.y, batch.x + torch.randn_like(batch.x))

    def classify(self, x):
        return x @ torch.nn.functional.normalize(self.weights).T


def steps(seed):
    """Task, step, process and threads."""
    file = Path(f"steps-{seed}")
    return [tuple(map(int, line.split())) for line in file.read_text().splitlines()] if file.exists() else []


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


STRATEGY = f"{__file__}:Logging"
