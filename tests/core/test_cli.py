import re
import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest
import torch

import clbench
from clbench.discovery import registry
from support import toys

DIGITS = "run", "--scenario", "digits", "--strategy", "aef-ocl"


def test_the_closing_table_has_each_class_after_each_task(cli):
    out = cli(*DIGITS, "--set", "buffer=64").out
    record = clbench.run("digits", "aef-ocl", settings={"buffer": 64})
    rows = {cells[0]: cells[1:] for cells in (re.split(r"\s{2,}", line) for line in out.splitlines())}
    sevens = [f"{100 * metric.value:.2f}" for metric in record.metrics if metric.label == "7"]
    assert rows["7"] == [*sevens, "60"]
    assert rows["AMCA"][0] == f"{100 * record.final['amca']:.2f}"


def test_json_is_alone_on_stdout(cli, monkeypatch):
    monkeypatch.setattr(toys.Spy, "prepare_eval", lambda _: print("chatter"))
    (run,) = cli("run", "--scenario", "digits", "--strategy", "spy", "--json").runs
    assert (run["scenario"], run["strategy"], run["seed"]) == ("digits", "spy", 0)
    assert run["metrics"]["amca"] == pytest.approx(0.1)
    assert set(run["seconds"]) == {"total", "data", "features", "train", "eval"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --scenario digit --strategy acil", "Unknown scenario 'digit'. Did you mean 'digits'"),
        ("run --scenario digits --strategy aef_ocl", "Did you mean 'aef-ocl'. Choose from: acil, aef-ocl"),
        ("run --scenario absent.toml --strategy acil", "Cannot read absent.toml"),
        ("run --scenario noise --strategy acil", "self-supervised scenario. These fit it: .*autoencoder"),
        ("list nothing", "Unknown scenario or strategy"),
        ("--set gama=1", "Unknown aef-ocl setting 'gama'. Did you mean 'gamma'"),
        ("--set gamma", "KEY=VALUE"),
        ("--set gamma=1 --set gamma=2", "given twice"),
        ("--set gamma=0", "gamma='0': Input should be greater than 0"),
        ("--set gamma=nan", "finite"),
        ("--set pseudo=none", "'sample' or 'expected'"),
        ("--set backbone=vit_larg_patch16_224", "no pretrained backbone.*Did you mean vit_large_patch16_224"),
        ("--set backbone=torchvision:vit", "torchvision has no model 'vit'.*vit_l_16"),
        ("--set backbone=weights.pt", "after its architecture"),
        ("--set backbone=resnet18=absent.pt", "Missing .*absent.pt"),
        ("--scenario-set size=3", "Unknown digits setting 'size'.*batch_size"),
        ("--preset papr", "Unknown preset 'papr'. Did you mean 'paper'"),
        ("--device gpu", "Choose auto, cpu, cuda"),
        ("--seed -1", "out of range"),
        ("--data somewhere", "Leave out --data"),
    ],
)
def test_mistakes_get_cause_and_remedy(arguments, message, refused):
    assert re.search(message, refused(*(DIGITS if arguments.startswith("--") else ()), *arguments.split()))


def test_cuda_without_a_gpu(refused, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert re.search(
        "Cannot use --device cuda: .*CUDA.*Use --device cpu", refused(*DIGITS, "--device", "cuda")
    )


def test_a_results_folder_that_cannot_be_made(refused, tmp_path):
    (tmp_path / "file").touch()
    assert "choose another folder" in refused(*DIGITS, "--results", tmp_path / "file" / "results")


def test_list_shows_names_settings_and_defaults(cli):
    assert {"clad", "digits", "acil", "aef-ocl", "sgd"} <= set(cli("list").out.split())
    shown = cli("list", "aef-ocl").out
    for line in ("backbone = vit_large_patch16_224.augreg_in21k_ft_in1k", "buffer = 8192", "pseudo = sample"):
        assert line in shown
    assert "--preset paper sets backbone=torchvision:vit_l_16.IMAGENET1K_V1" in shown


def test_broken_and_duplicate_plugins_are_named_and_stop_nothing(cli):
    registry.installed().add(EntryPoint("broken", "no_such_module", "clbench"))
    registry.installed().add(EntryPoint("twin", "clbench_plugins", "clbench"))
    shown = cli("list").out
    assert "Plugin 'broken' failed to load: ModuleNotFoundError" in shown
    assert "Plugin 'twin' offers 'acil', which already means" in shown
    assert cli(*DIGITS, "--set", "buffer=16", "--json").runs


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["results"], ["data", "samples", "digits"]])
def test_light_commands_import_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "clbench", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imports
    assert "torch" not in imports
