"""The CUDA path against the CPU. With CLBENCH_REHEARSE=1, the checks of the strategies run on the CPU."""

import os
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import torchvision

import clbench
from clbench.backbones.cache import FeatureCache
from clbench.backbones.catalog import find_backbone
from clbench.compute.devices import choose_device, companions
from clbench.conformance.properties import Candidate
from clbench.records.store import Results
from clbench_plugins import clbench_strategies
from support.speed import random_backbone
from support.steps import assert_compiled_step_is_plain
from support.tables import image_scenario

DEVICE = "cpu" if os.environ.get("CLBENCH_REHEARSE") else "cuda"
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a CUDA GPU")

SPECS = clbench_strategies()
TINY_VIT = {"backbone": "scratch:test_vit@32"}
PROMPTS = {"l2p": TINY_VIT, "dualprompt": TINY_VIT, "coda-prompt": TINY_VIT | {"pool": 12}}
CLASSIFIERS = [
    (spec.name, {}) for spec in SPECS if spec.kind == "classification" and spec.name not in PROMPTS
]
SCRATCH = {"backbone": "scratch:slim-resnet18", "augment": "crop-flip", "mixed_precision": True}
ENCODERS = [spec.name for spec in SPECS if spec.kind == "self-supervised"]


@pytest.fixture(autouse=True)
def installed(request):
    name = getattr(request.node, "callspec", None) and request.node.callspec.params.get("name")
    if any(spec.name == name and ".avalanche." in spec.target for spec in SPECS) and not find_spec(
        "avalanche"
    ):
        pytest.skip("needs Avalanche")


@pytest.mark.parametrize(("name", "settings"), [*CLASSIFIERS, ("aef-ocl", {"pseudo": "expected"})])
def test_a_classifier_scores_as_on_the_cpu(name, settings):
    """Within half a point where the solution has a closed form, and three where SGD amplifies rounding."""
    analytic = "analytic" in clbench.discovery.registry.installed().strategy(name).target
    settings = settings | ({"buffer": 1000} if analytic and name not in ("slda", "ncm", "fecam") else {})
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
    clbench.check(name, device=DEVICE)


@pytest.mark.parametrize("name", PROMPTS)
def test_prompts_have_the_cpus_losses(name):
    settings = PROMPTS[name] | {"augment": "none", "mixed_precision": False, "lr": 1e-4}
    cpu, cuda = (Candidate(name, settings, device).run().meters for device in ("cpu", "cuda"))
    assert [point[-1] for point in cuda.log.points] == pytest.approx(
        [point[-1] for point in cpu.log.points], abs=0.02
    )
    assert cuda.flops.total == pytest.approx(cpu.flops.total, rel=0.02)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, SCRATCH) for name in ("er", "derpp", "mir", "icarl", "lwf")),
        ("er-ace", SCRATCH | {"optimizer": "adamw", "head": "cosine", "augment": "resized-crop"}),
        *((name, {"mixed_precision": True}) for name in PROMPTS),
    ],
)
def test_a_whole_network_repeats_and_resumes_exactly(name, settings):
    Candidate(name, settings, DEVICE).resume_is_exact()


@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("icarl", {"finetune": True}),
        ("dualprompt", {}),
        ("ranpac", {"adapt": True, "buffer": 50}),
        ("slda", {}),
    ],
)
def test_a_kept_model_answers_alike_on_both_devices(name, settings, trained_on, tmp_path):
    settings = settings | {"backbone": random_backbone(tmp_path, "test_vit"), "precision": "float32"}
    settings |= {"mixed_precision": False} if name == "dualprompt" else {}
    record = clbench.run(image_scenario(tmp_path / "own", 40), name, settings=settings, device=trained_on)
    files = [tmp_path / "own" / f"{i}.png" for i in range(36, 40)]
    cpu, cuda = (clbench.load(record, device=device).embed(files) for device in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, abs=0.03)
    recorded = Results(tmp_path / "results").predictions(record)[-1]["class"]
    assert clbench.load(record, device=trained_on).classify(files) == ["ab"[i] for i in recorded]
    assert len(clbench.load(record, device="cuda").classify(files)) == 4


@pytest.mark.parametrize("name", ["mae-anchor", "cosmae"])
def test_a_pretrained_start_is_scored_and_trained_as_on_the_cpu(name, tmp_path):
    options = {
        "settings": {"start": random_backbone(tmp_path, "test_vit@32")},
        "scenario_settings": {"epochs": 1},
    }
    cpu, cuda = (clbench.run("digits-ssl", name, device=d, force=True, **options) for d in ("cpu", "cuda"))
    curves = [[m.value for m in record.metrics if m.name == "micro_map"] for record in (cpu, cuda)]
    assert curves[1] == pytest.approx(curves[0], abs=0.08)


def test_the_compiled_step_is_the_plain_one_and_repeats_and_resumes():
    assert_compiled_step_is_plain("cosmae", "cuda", mixed_precision=True, tolerance=3e-2)
    Candidate("mae", {"compile": True}, "cuda").resume_is_exact()


def test_a_card_without_bfloat16(monkeypatch):
    monkeypatch.setattr("clbench_plugins.mae.base.has_bfloat16", lambda device: False)
    record = clbench.run("digits-ssl", "cosmae", scenario_settings={"epochs": 2}, device="cuda")
    assert record.strategy.precision == "float32"


def test_features_are_the_cpus_on_all_gpus(tmp_path):
    backbone = find_backbone(random_backbone(tmp_path, "vit_small_patch16_224"))
    images = clbench.Array(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8))
    cpu = FeatureCache(backbone, images, [torch.device("cpu")], False, 4).features().values
    shutil.rmtree(tmp_path / "cache")
    cache = FeatureCache(backbone, images, companions("auto", choose_device("auto")), True, 4)
    cache.extractor.batch_size = 2
    assert torch.cosine_similarity(cpu, cache.features().values).min() >= 0.999
    assert len(cache.extractor.workers) == min(10, torch.cuda.device_count())


def test_float16_stands_in_where_bfloat16_changes_the_features(tmp_path, monkeypatch):
    monkeypatch.setattr("clbench.backbones.extraction.LEAST_COSINE", 0.999998)
    settings = {"backbone": random_backbone(tmp_path, "vit_small_patch16_224")}
    record = clbench.run(image_scenario(tmp_path / "own", 40), "slda", settings=settings, device="cuda")
    assert record.backbone.precision == "float16"
    files = [tmp_path / "own" / f"{i}.png" for i in range(36, 40)]
    cpu, cuda = (clbench.load(record, device=device).embed(files) for device in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, abs=0.03)


def test_fine_tuning_alexnet_needs_the_opt_out(tmp_path):
    torch.save(torchvision.models.alexnet().state_dict(), "w.pt")
    file, settings = (
        image_scenario(tmp_path / "own"),
        {"backbone": "torchvision:alexnet@64=w.pt", "finetune": True},
    )
    with pytest.raises(clbench.UserError, match="deterministic=false"):
        clbench.run(file, "er", settings=settings, device="cuda")
    assert clbench.run(file, "er", settings=settings | {"deterministic": False}, device="cuda").final


def test_a_notebook_that_uses_torchs_newer_precision_switch(monkeypatch):
    expected = clbench.run("digits", "er", device="cuda").predictions
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    assert clbench.run("digits", "er", device="cuda", force=True).predictions == expected
    assert torch.backends.fp32_precision == "tf32"
