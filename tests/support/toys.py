"""A plugin for tests, written against the public API as a third party would."""

import random
from importlib.metadata import EntryPoint
from typing import ClassVar

import numpy as np
import torch
from torch import nn

import clbench

ENTRY_POINT = EntryPoint("toys", "support.toys", "clbench")
SMALL_MAE = {"image_size": 8, "patch_size": 2, "width": 16, "depth": 1, "heads": 2, "warmup_epochs": 1}
SMALL_MAE |= {"decoder_width": 8, "decoder_depth": 1, "decoder_heads": 2}


@clbench.hookimpl
def clbench_scenarios():
    return [clbench.ScenarioSpec("noise", "1", "support.toys:Noise", kind="self-supervised")]


@clbench.hookimpl
def clbench_strategies():
    return [
        clbench.StrategySpec("sgd", "1", "support.toys:Sgd"),
        clbench.StrategySpec("spy", "1", "support.toys:Spy"),
        clbench.StrategySpec("autoencoder", "1", "support.toys:Autoencoder", kind="self-supervised"),
    ]


class Sgd(clbench.Strategy):
    """Has momentum, batch statistics and a second pass, and draws from every kind of generator."""

    Config = clbench.FeatureConfig
    extra_passes = 1

    def __init__(self, config, context):
        super().__init__(config, context)
        layers = nn.Linear(*context.shape, 16), nn.Dropout(), nn.Linear(16, context.classes)
        self.network = nn.Sequential(*layers).to(context.device)
        self.scale = torch.ones(1, device=context.device, requires_grad=True)
        self.trained = [*self.network.parameters(), self.scale]
        self.optimizer = torch.optim.SGD(self.trained, lr=0.05, momentum=0.5)
        self.generator = context.generator("jitter")

    def observe(self, batch):
        jitter = random.random() + np.random.rand() + torch.rand(1, generator=self.generator).item()
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.scale * self.network(batch.x + jitter / 10), batch.y).backward()
        nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()

    revisit = observe

    def classify(self, x):
        return self.network(x)


class Spy(clbench.Strategy):
    """Keeps a list of all that it is handed."""

    calls: ClassVar[list] = []
    extra_passes = 1

    def begin_task(self, task):
        self.calls.append(("begin", task))

    def observe(self, batch):
        self.calls.append(("observe", batch))

    def revisit(self, batch):
        self.calls.append(("revisit", batch))

    def end_task(self, task):
        self.calls.append(("end", task))

    def prepare_eval(self):
        self.calls.append(("prepare", None))

    def classify(self, x):
        return torch.zeros(len(x), self.context.classes)


class Noise(clbench.Scenario):
    """Self-supervised: several shuffled epochs, then a probe on the embeddings."""

    class Config(clbench.ScenarioConfig):
        epochs: int = 3
        shuffle: bool = True

    def stream(self):
        images = np.random.default_rng(0).integers(0, 256, (70, 4, 4, 3), np.uint8)
        rows = np.arange(70)
        tasks = {"a": rows[:25], "b": rows[25:50]}
        ids = [str(row) for row in rows]
        return clbench.Stream(
            clbench.Array(images), ids, rows % 2, ["even", "odd"], tasks, {"probe": rows[50:]}
        )

    def predict(self, stream, ask):
        return {"embedding": ask("embed", stream.held_out["probe"])}

    def score(self, stream, predictions):
        spreads = enumerate((of["embedding"].std() for of in predictions), 1)
        return [clbench.Metric(task=task, name="spread", value=value) for task, value in spreads]


class Autoencoder(clbench.Strategy):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(48, 5), nn.BatchNorm1d(5)).to(context.device)
        self.decoder = nn.Linear(5, 48).to(context.device)
        self.optimizer = torch.optim.AdamW([*self.encoder.parameters(), *self.decoder.parameters()])

    def observe(self, batch):
        assert (batch.y == -1).all()
        self.optimizer.param_groups[0]["lr"] = 0.01 * (1 - batch.step / batch.task.steps)
        x = batch.x / 255
        self.optimizer.zero_grad()
        masked = x * (torch.rand_like(x) > 0.5)
        (self.decoder(self.encoder(masked)) - x.flatten(1)).square().mean().backward()
        self.optimizer.step()

    def embed(self, x):
        return self.encoder(x / 255)
