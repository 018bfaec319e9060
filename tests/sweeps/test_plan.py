"""Sweep files and flags, up to the runs that they give."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import clbench
from clbench.cli.options import parse_grid
from clbench.discovery.resolve import choose_scenario
from clbench.sweeps import slurm
from clbench.sweeps.definition import Sweep, define
from clbench.sweeps.plan import Plan
from support.speed import sequence_scenario
from support.tables import image_scenario
from support.toys import SMALL_MAE

SWEEPS = Path(__file__).parents[2] / "sweeps"
FILE = """
scenario = 'sub\\own.toml'
seeds = [4]
strategies = ["slda"]
set = { backbone = "none", buffer = 8 }

[[group]]
strategies = ["acil", "er"]
grid = { gamma = [1, 2], hidden = [[], [3, 3]] }
"""


def titles(file, **given):
    return [order.title for order in Plan(*define(file, given), Path("results")).orders]


@pytest.fixture
def file(tmp_path):
    image_scenario(tmp_path / "with space" / "sub")
    (file := tmp_path / "with space" / "sweep.toml").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    return file


def test_groups_inherit_and_each_strategy_takes_its_own_settings(file):
    assert titles(file) == [
        "slda backbone=none",
        *(f"acil backbone=none buffer=8 gamma={gamma}" for gamma in (1, 2)),
        *(f"er backbone=none hidden={hidden}" for hidden in ("[]", "[3,3]")),
    ]


def test_flags_override_the_file_and_pick_from_its_strategies(file):
    given = {"strategies": ["acil"], "grid": {"gamma": [7], "buffer": [9]}, "seeds": [1, 2, 1]}
    assert titles(file, **given) == ["acil backbone=none gamma=7 buffer=9"] * 2


def test_commas_separate_values_but_not_within_a_list():
    grid = parse_grid(["a=1, 2", "b=[1,2],[]", "c=null,x"])
    assert grid == {"a": ["1", "2"], "b": [[1, 2], []], "c": [None, "x"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma", "gama", "Did you mean 'gamma'?"),
        ("seeds", "seed", "Did you mean 'seeds'?"),
        ("[1, 2]", "1", "valid list"),
        ("[1, 2]", "[1, -2]", "gamma=-2"),
        ("[4]", "[-1]", "seeds"),
        ("grid =", "grids =", "Did you mean 'grid'?"),
        ("grid =", "set.gamma = 1\ngrid =", "both a fixed setting"),
        ('"er"', '"mae"', "hidden"),
        ("[1, 2]", str(list(range(1, 10_001))), "the limit is 10,000"),
    ],
)
def test_mistakes_in_a_file_are_found_before_any_run(old, new, message, file, refused):
    file.write_text(FILE.replace(old, new))
    assert message in refused("sweep", file)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "needs a scenario and at least one strategy"),
        ("--strategy mae", "self-supervised"),
        ("--strategy acil --select", "needs settings to choose from"),
        ("--strategy acil --select --set gamma=1", "needs settings to choose from"),
        ("--strategy acil --jobs 0", "at least 1"),
        ("--strategy acil --memory 4G", "Add --slurm"),
        ("--strategy acil --slurm debug", "no sbatch"),
    ],
)
def test_mistakes_in_flags(flags, message, refused, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert message in refused("sweep", "--scenario", "digits", *flags.split())


@pytest.mark.parametrize(
    ("name", "runs"),
    [("aef-ocl-table-1", 21), ("aef-ocl-figure-6", 24), ("cosmae-table-1", 12), ("cosmae-table-2", 30)],
)
def test_the_papers_sweeps_are_valid(name, runs):
    """On the embedded scenario of their kind."""
    given = {"scenario": "digits", "set": {"backbone": "none"}}
    if "cosmae" in name:
        given = {"scenario": "digits-ssl", "preset": "tiny"}
    file = SWEEPS / "papers" / f"{name}.toml"
    assert define(file, {})[0].scenario in ("clad", "rs")
    assert len({order.run_id for order in Plan(*define(file, given), Path()).orders}) == runs


@pytest.mark.parametrize("file", sorted(SWEEPS.glob("standard/*.toml")), ids=lambda file: file.stem)
def test_a_standard_sweep_names_real_settings(file):
    sweep, _ = define(file, {})
    assert choose_scenario(sweep.scenario, settings=sweep.scenario_set).name in file.stem
    assert Plan(sweep, [], Path()).orders == []  # it checks the strategies' settings, and needs no data


def test_on_a_cluster_each_shared_first_task_has_a_job_that_its_runs_wait_for(monkeypatch, tmp_path):
    submitted = []

    def submit(self, task, orders, after, at_once):
        submitted.append((task.stage, len(orders), after))
        return [
            SimpleNamespace(job_id=f"{len(submitted)}_{i}", paths=SimpleNamespace(stdout="out"))
            for i in range(len(orders))
        ]

    monkeypatch.setattr(slurm.shutil, "which", str)
    monkeypatch.setattr(slurm, "_ask", lambda program, *_: "gpu:1" if program == "sinfo" else "")
    monkeypatch.setattr(slurm, "_remember", lambda job, log: job.job_id)
    monkeypatch.setattr(slurm.Cluster, "_submit", submit)
    names, file = ["mae", "lump", "cosmae"], sequence_scenario(tmp_path / "own", 8, [6, 6])
    orders = Plan(
        Sweep(scenario=str(file), strategies=names, seeds=[0, 1], set=SMALL_MAE), names, tmp_path / "results"
    ).orders
    slurm.Cluster(clbench.Slurm(partition="gpu"), None, "auto").submit(orders)
    assert submitted == [(0, 1, None), (1, 1, "1_0"), (1, 1, "1_0"), (None, 3, "2_0"), (None, 3, "3_0")]
