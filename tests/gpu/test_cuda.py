"""The CUDA path against the CPU."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import clbench
from clbench import checkpoints
from clbench.backbones import find_backbone
from clbench.features import Extractor
from clbench_plugins import clbench_strategies

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ANALYTIC = [("acil", {}), ("aef-ocl", {}), ("aef-ocl", {"pseudo": "expected"})]


@pytest.mark.parametrize("buffer", [128, 2000])
@pytest.mark.parametrize(("strategy", "settings"), ANALYTIC)
def test_cuda_agrees_with_the_cpu(strategy, settings, buffer):
    cpu, cuda = (
        clbench.run("digits", strategy, settings=settings | {"buffer": buffer}, device=device, force=True)
        for device in ("cpu", "auto")
    )
    assert cuda.environment.device == "cuda"
    assert cuda.resources.peak_device_bytes >= cuda.resources.state_bytes
    assert cuda.final == pytest.approx(cpu.final, abs=0.002)


@pytest.mark.parametrize(("strategy", "settings"), [*ANALYTIC, ("sgd", {})])
def test_cuda_repeats_and_resumes_exactly(strategy, settings, monkeypatch):
    whole = clbench.run("digits", strategy, settings=settings)
    with monkeypatch.context() as patch:
        consider = checkpoints.Checkpoints.consider

        def stop_after_the_first_task(self):
            self.stopping = bool(self.loop.predictions)
            consider(self)

        patch.setattr(checkpoints.Checkpoints, "consider", stop_after_the_first_task)
        with pytest.raises(KeyboardInterrupt):
            clbench.run("digits", strategy, settings=settings, force=True)
    assert clbench.run("digits", strategy, settings=settings, force=True).predictions == whole.predictions


@pytest.mark.parametrize("method", ["mae", "mae-er", "mae-ewc", "mae-der", "lump", "pfr", "cosmae"])
def test_the_mae_methods_repeat_on_cuda_and_learn_as_on_the_cpu(method, monkeypatch, tmp_path):
    def run(device):
        return clbench.run("digits-ssl", method, scenario_settings={"epochs": 5}, device=device, force=True)

    held = run("cuda")
    monkeypatch.setenv("CLBENCH_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("clbench.feed.room", lambda device: 0)
    assert run("cuda").predictions == held.predictions
    cuda, cpu = ([m.value for m in r.metrics if m.name == "reconstruction_loss"] for r in (held, run("cpu")))
    assert cuda == pytest.approx(cpu, rel=0.15)  # the devices draw different masks and crops


@pytest.mark.parametrize("name", [spec.name for spec in clbench_strategies()])
def test_every_built_in_strategy_passes_check_on_cuda(name):
    clbench.check(name, device="cuda")


def test_cuda_features_match_the_cpus(tmp_path):
    save_file(timm.create_model("vit_small_patch16_224").state_dict(), tmp_path / "w.safetensors")
    backbone = find_backbone(f"vit_small_patch16_224={tmp_path / 'w.safetensors'}")
    images = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (20, 64, 64, 3), np.uint8))
    cpu = Extractor(backbone, images, torch.device("cpu"), False).features("cpu").values
    cuda = Extractor(backbone, images, torch.device("cuda", 0), True).features("cuda").values
    assert torch.cosine_similarity(cpu, cuda).min() >= 0.999
