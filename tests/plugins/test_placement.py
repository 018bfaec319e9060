"""As much of the CUDA path as a CPU can show: every tensor is on the device where it is used."""

import math

import pytest
import torch
from torch.overrides import TorchFunctionMode

import clbench
from clbench.conformance.properties import Candidate
from clbench_plugins import clbench_strategies
from support.elsewhere import DEVICE, Elsewhere, Generator, _there
from support.speed import random_backbone
from support.tables import image_scenario

OWN = [spec.name for spec in clbench_strategies() if "avalanche" not in spec.target]


@pytest.fixture
def elsewhere(monkeypatch):
    monkeypatch.setattr("clbench.engine.job.choose_device", lambda name: DEVICE)
    monkeypatch.setattr(torch, "Generator", Generator)
    with Elsewhere():
        yield


def test_the_pretended_device_refuses_what_cuda_refuses(elsewhere):
    there, here = torch.ones(2, device=DEVICE), torch.ones(2)
    for mistake in (
        lambda: there + here,
        there.numpy,
        lambda: here[there.long()],
        lambda: (here.to(DEVICE) * 2).dot(here),
    ):
        with pytest.raises(RuntimeError, match="device"):
            mistake()
    assert (there.cpu() + here).device != DEVICE


@pytest.mark.parametrize("held", [0, 1e9])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in OWN),
        ("aef-ocl", {"pseudo": "expected"}),
        ("lump", {"mix_each_image": True}),
        ("er", {"hidden": [4]}),
    ],
)
def test_a_strategy_keeps_to_its_device(name, settings, held, elsewhere, monkeypatch):
    monkeypatch.setattr("clbench.engine.feed.room", lambda device: held)
    loop = Candidate(name, settings, "auto").run()
    assert loop.feed.y.device == DEVICE
    assert len(loop.predictions) == 3


@pytest.mark.parametrize("settings", [{}, {"finetune": True}])
def test_a_backbone_keeps_to_its_device(settings, elsewhere, monkeypatch, tmp_path):
    monkeypatch.setattr("clbench.compute.kernels._packed", lambda linear: linear.forward)
    settings = settings | {"backbone": random_backbone(tmp_path, "test_vit")}
    assert clbench.run(image_scenario(tmp_path / "own"), "er", settings=settings).backbone


class Watching(TorchFunctionMode):
    """Notes what would make the host wait for a device, and copies that MPS could make from freed memory."""

    def __init__(self):
        super().__init__()
        self.waits, self.hasty = [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("tolist", "item", "cpu", "__bool__", "__int__", "nonzero") and _there(
            args[0]
        ):
            self.waits.append(function.__name__)
        if (kwargs or {}).get("non_blocking"):
            self.hasty.append(function.__name__)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("er", {}), ("er-ace", {}), ("er", {"hidden": [4]}), ("lump", {"mix_each_image": True})],
)
def test_a_step_of_replay_does_not_wait_for_the_device(name, settings, elsewhere, monkeypatch):
    # The loop reads the logged losses by the clock, and that read may fall into any step.
    monkeypatch.setattr("clbench.engine.log.READ_EVERY_SECONDS", math.inf)
    candidate, watching = Candidate(name, settings, "auto"), Watching()
    observe = candidate.strategy.observe

    def watched(self, batch):
        with watching:
            observe(self, batch)

    monkeypatch.setattr(candidate.strategy, "observe", watched)
    candidate.run()
    assert (watching.waits, watching.hasty) == ([], [])


@pytest.mark.parametrize("finetune", [False, True])
def test_only_cuda_gets_copies_that_do_not_block(finetune, tmp_path):
    with Watching() as watching:
        settings = {"backbone": random_backbone(tmp_path, "test_vit"), "finetune": finetune}
        clbench.run(image_scenario(tmp_path / "own"), "er", settings=settings, device="cpu")
    assert watching.hasty == []
