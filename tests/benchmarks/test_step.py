"""A training step on a linear head over 1,024 generated features, at batch 10, side by side."""

import time

import pytest
import torch
from avalanche.benchmarks import benchmark_from_datasets, with_classes_timeline
from avalanche.benchmarks.scenarios import split_online_stream
from avalanche.training import Naive
from avalanche.training.plugins import ReplayPlugin
from avalanche.training.storage_policy import ClassBalancedBuffer

import clbench
from clbench.discovery.resolve import choose_scenario
from clbench_plugins.avalanche.state import dataset
from clbench_scenarios.clad.protocol import TASKS
from support.tables import gaussian_scenario

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

AVALANCHE_SAMPLES = 5000


def head():
    model = torch.nn.Linear(1024, 6)
    return model, torch.optim.SGD(model.parameters(), 0.1)


def bare_loop(x, y):
    model, optimizer = head()
    start = time.perf_counter()
    for xs, ys in zip(x.split(10), y.split(10), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(xs), ys).backward()
        optimizer.step()
    return (time.perf_counter() - start) / len(y)


def avalanche_online_replay(x, y):
    """As in Avalanche's own baselines: one experience for each batch, and a class-balanced memory."""
    model, optimizer = head()
    replay = ReplayPlugin(1000, storage_policy=ClassBalancedBuffer(1000))
    trainer = Naive(model=model, optimizer=optimizer, train_mb_size=10, plugins=[replay], evaluator=None)
    stream = with_classes_timeline(benchmark_from_datasets(train=[dataset(x, y)])).train_stream
    start = time.perf_counter()
    for experience in split_online_stream(stream, 10, shuffle=False, access_task_boundaries=False):
        trainer.train(experience, eval_streams=[])
    return (time.perf_counter() - start) / len(y)


def test_step(benchmark, tmp_path, capsys):
    file = gaussian_scenario(tmp_path, list(TASKS.values()), [100] * 6, 1024)
    stream = choose_scenario(file).scenario.stream()
    x, y = (torch.from_numpy(values[:22_249]) for values in (stream.inputs.load(), stream.labels))

    def through_the_runner(name):
        record = clbench.run(file, name, device="cpu", force=True)
        assert record.final["amca"] > 0.2  # chance is 1/6
        return record.seconds.train / len(y)

    contenders = {"bare torch loop": lambda: bare_loop(x, y)}
    contenders |= {
        name: lambda name=name: through_the_runner(name) for name in ("er", "er-ace", "slda", "naive")
    }
    contenders["Avalanche's online replay"] = lambda: avalanche_online_replay(
        x[:AVALANCHE_SAMPLES], y[:AVALANCHE_SAMPLES]
    )
    rounds = []
    benchmark.pedantic(
        lambda: rounds.append({name: 1e7 * run() for name, run in contenders.items()}), rounds=5
    )
    best = {name: min(times[name] for times in rounds) for name in contenders}
    benchmark.extra_info.update(best)
    with capsys.disabled():
        for name, microseconds in best.items():
            loops = microseconds / best["bare torch loop"]
            print(f"\n{name}: {microseconds:.0f} us a step = {loops:.2f} loops", end="")
