"""The CUDA path against the CPU."""

import numpy as np
import pytest
import torch

import clbench
from clbench.backbones.cache import Extractor
from clbench.backbones.catalog import find_backbone
from clbench_plugins import clbench_strategies
from support.speed import random_backbone
from support.steps import assert_compiled_step_is_plain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SPECS = clbench_strategies()
CLASSIFIERS = [(spec.name, {}) for spec in SPECS if spec.kind == "classification"]
ENCODERS = [spec.name for spec in SPECS if spec.kind == "self-supervised"]


@pytest.mark.parametrize(("name", "settings"), [*CLASSIFIERS, ("aef-ocl", {"pseudo": "expected"})])
def test_a_classifier_scores_as_on_the_cpu(name, settings):
    """Within half a point where the solution has a closed form, and three where SGD amplifies rounding."""
    analytic = "analytic" in clbench.discovery.registry.installed().strategy(name).target
    settings = settings | ({"buffer": 1000} if analytic and name != "slda" else {})
    cpu, cuda = (
        clbench.run("digits", name, settings=settings, device=d, force=True) for d in ("cpu", "auto")
    )
    assert cuda.environment.device == "cuda"
    assert cuda.final == pytest.approx(cpu.final, abs=0.005 if analytic else 0.03)


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_learns_as_on_the_cpu(name, monkeypatch, tmp_path):
    """The devices draw different masks and crops: losses within 15%, and micro mAP within eight points."""

    def run(device):
        return clbench.run("digits-ssl", name, scenario_settings={"epochs": 5}, device=device, force=True)

    held = run("cuda")
    monkeypatch.setenv("CLBENCH_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("clbench.engine.feed.room", lambda device: 0)
    assert run("cuda").predictions == held.predictions
    cpu = run("cpu")
    losses = [[m.value for m in record.metrics if m.name == "reconstruction_loss"] for record in (held, cpu)]
    assert losses[0] == pytest.approx(losses[1], rel=0.15)
    assert held.final["micro_map"] == pytest.approx(cpu.final["micro_map"], abs=0.08)


@pytest.mark.parametrize("name", [spec.name for spec in SPECS])
def test_a_strategy_repeats_and_resumes_exactly(name):
    clbench.check(name, device="cuda")


def test_the_compiled_step_is_the_plain_one_and_repeats_and_resumes():
    assert_compiled_step_is_plain("cosmae", "cuda", mixed_precision=True, tolerance=3e-2)
    clbench.conformance.properties.Candidate("mae", {"compile": True}, "cuda").resume_is_exact()


def test_a_card_without_bfloat16(monkeypatch):
    monkeypatch.setattr("clbench_plugins.mae.base.has_bfloat16", lambda device: False)
    record = clbench.run("digits-ssl", "cosmae", scenario_settings={"epochs": 2}, device="cuda")
    assert record.strategy.precision == "float32"


def test_features_are_the_cpus(tmp_path):
    backbone = find_backbone(random_backbone(tmp_path, "vit_small_patch16_224"))
    images = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8))
    cpu = Extractor(backbone, images, torch.device("cpu"), False).features("cpu").values
    cuda = Extractor(backbone, images, torch.device("cuda", 0), True).features("cuda").values
    assert torch.cosine_similarity(cpu, cuda).min() >= 0.999
