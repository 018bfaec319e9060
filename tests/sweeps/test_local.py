import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import psutil
import pytest
import torch

import clbench
from clbench.discovery import registry
from clbench.records.store import Results
from clbench.sweeps import conduct
from clbench.sweeps.definition import Sweep
from clbench.sweeps.local import Local
from clbench.sweeps.plan import Plan
from clbench.sweeps.worker import Worker
from clbench_plugins import clbench_strategies
from clbench_plugins.analytic import aef_ocl
from clbench_plugins.analytic.acil import Acil
from support import slow
from support.speed import random_backbone
from support.tables import image_scenario

DIGITS = "sweep", "--scenario", "digits"


def test_a_grid_gives_the_runs_that_run_would(cli):
    command = *DIGITS, "--strategy", "acil", "--strategy", "slda", "--set", "buffer=32", "--set", "gamma=1,10"
    runs = cli(*command, "--jobs", 2, "--json").runs
    expected = [(s, g, seed) for s, g in (("acil", 1), ("acil", 10), ("slda", None)) for seed in range(3)]
    assert [(run["strategy"], run["config"].get("gamma"), run["seed"]) for run in runs] == expected
    alone = clbench.run("digits", "acil", seed=2, settings={"buffer": 32, "gamma": 10}, results="alone")
    assert (runs[5]["run_id"], runs[5]["metrics"]) == (alone.run_id, alone.final)
    assert all(run["reused"] for run in cli(*command, "--json").runs)
    assert "acil gamma=10.0" in cli(*command).out


def test_a_failed_run_costs_only_itself_and_is_tried_again(cli):
    command = *DIGITS, "--strategy", slow.STRATEGY, "--seed", 0, "--set", "fault=raises,dies,none", "--json"
    first = cli(*command, code=1)
    assert [run["config"]["fault"] for run in first.runs] == ["none"]
    assert "ValueError: on purpose" in first.err
    assert "It was killed" in first.err
    assert len(list(Results(Path("results")).failures())) == 2
    Path("mended").touch()
    assert [run["reused"] for run in cli(*command).runs] == [False, False, True]
    assert not list(Results(Path("results")).failures())


def test_the_python_api_gives_a_frame_with_the_failures():
    frame = clbench.sweep(
        "digits", slow.STRATEGY, seeds=range(2), grid={"fault": ["", "raises"]}, jobs=2, label="x"
    )
    assert frame.groupby("config.fault")["amca"].count().to_dict() == {"": 2, "raises": 0}
    assert frame["error"].dropna().str.contains("on purpose").tolist() == [True, True]
    stored = clbench.results()
    assert (
        stored[["seed", "amca"]].sort_values("seed").values.tolist()
        == frame.dropna(subset="amca").sort_values("seed")[["seed", "amca"]].values.tolist()
    )
    assert clbench.results("SELECT DISTINCT label FROM runs")["label"].tolist() == ["x"]
    (first, *_), (second, *_) = slow.steps(0), slow.steps(1)
    assert first[2] != second[2]
    assert first[3] == max(1, torch.get_num_threads() // 2)


def test_features_are_extracted_once(tmp_path):
    settings = {"backbone": random_backbone(tmp_path, "test_vit")}
    frame = clbench.sweep(
        image_scenario(tmp_path / "own"), ["slda", "er"], seeds=[0, 1], settings=settings, jobs=2
    )
    assert sorted(frame["features_cached"]) == [False, True, True, True]
    assert frame["features_seconds"].nunique() == 1


def test_selection_runs_the_best_config_on_held_out_training_data(cli):
    options = {"settings": {"buffer": 64}, "grid": {"gamma": [1e4, 1, 1e-6]}, "seeds": [0, 1]}
    frame = clbench.sweep("digits", "acil", select=True, **options)
    trials = clbench.results(results="results/selection")
    best = trials.loc[trials["amca"].idxmax(), "config.gamma"]
    assert (len(trials), best != 1e4) == (3, True)
    assert frame[["config.gamma", "label"]].values.tolist() == [[best, "selected"]] * 2
    assert len(clbench.results()) == 2
    trial, whole = (next(iter(Results(Path(folder)))) for folder in ("results/selection", "results"))
    assert sum(trial.scenario.samples) + trial.metrics[-1].support == sum(whole.scenario.samples)


def test_selection_in_a_self_supervised_scenario_leaves_the_test_split_alone():
    scenario = clbench.discovery.resolve.choose_scenario("digits-ssl").scenario
    part = scenario.for_selection(stream := scenario.stream())
    assert (
        sorted([*part.held_out["probe-train"], *part.held_out["probe-test"]])
        == stream.held_out["probe-train"].tolist()
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_runs_checkpoint_when_their_sweep_is_stopped(number, cli):
    command = [*DIGITS, "--strategy", slow.STRATEGY, "--seed", "0", "--set", "fault=dawdles", "--json"]
    with subprocess.Popen([sys.executable, "-m", "clbench", *command], stderr=-1, text=True) as sweep:
        slow.wait_until(lambda: slow.steps(0))
        worker = psutil.Process(slow.steps(0)[0][2])
        sweep.send_signal(number)
        assert number == signal.SIGKILL or "The same command resumes" in sweep.stderr.read()
    slow.wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    Path("mended").touch()
    assert cli(*command).runs
    assert len(slow.steps(0)) == len({step[:2] for step in slow.steps(0)}) == 47


def indexed():
    with duckdb.connect("results/results.duckdb", read_only=True) as connection:
        return connection.sql("SELECT count(*) FROM runs").fetchall()[0][0]


def test_the_database_follows_a_sweep_but_its_runs_do_not_each_read_all_records():
    (order,) = Plan(
        Sweep(scenario="digits", strategies=["slda"], seeds=[0]), ["slda"], Path("results")
    ).orders
    order.carry_out("cpu")
    assert not Path("results/results.duckdb").exists()
    command = [*DIGITS, "--strategy", slow.STRATEGY, "--seed", "0", "--set", "fault=none,dawdles"]
    with subprocess.Popen([sys.executable, "-m", "clbench", *command]) as sweep:
        slow.wait_until(Path("results/results.duckdb").exists)
        assert indexed() == 2
        Path("mended").touch()
    assert (sweep.returncode, indexed()) == (0, 3)


def test_runs_are_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr(
        "clbench.sweeps.local.choose_device", lambda name: torch.device("cuda", int(name[5:] or 0))
    )
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    assert Local(None, "auto").free == ["cuda:0", "cuda:1"]
    assert Local(3, "cuda").free == ["cuda:0", "cuda:1", "cuda:0"]
    assert Local(2, "cuda:1").free == ["cuda:1", "cuda:1"]


SOLVING = {
    "acil": {"gamma": [0.1, 100]},
    "air": {"gamma": [0.1, 100]},
    "gkeal": {"gamma": [0.1, 100]},
    "aef-ocl": {"gamma": [0.1, 100], "noise": [1, 2], "pseudo": ["sample", "expected"]},
    "ds-al": {"ratio": [0.6, 2], "second_gamma": [0.1, 100]},
    "slda": {"shrinkage": [0.01, 0.9]},
    "fecam": {"shrinkage": [0.01, 0.9]},
}


def test_every_setting_that_shares_training_is_tested():
    specs = clbench_strategies()
    declared = {spec.name: set(registry.load(spec, clbench.Strategy)[0].solving_settings) for spec in specs}
    assert {name: keys for name, keys in declared.items() if keys} == {k: set(v) for k, v in SOLVING.items()}


@pytest.mark.parametrize("name", SOLVING)
def test_runs_that_share_their_training_are_what_they_would_be_alone(name):
    settings = {} if name in ("slda", "fecam") else {"buffer": 64}
    frame = clbench.sweep("digits", name, seeds=[1], settings=settings, grid=SOLVING[name], label="mine")
    assert len(list(Path("results/logs").iterdir())) == 1
    records = [Results(Path("results")).get(run_id) for run_id in frame["run_id"]]
    assert len({record.predictions for record in records}) >= 2
    for shared in records:
        config = shared.strategy.config
        alone = clbench.run("digits", name, seed=1, settings=config, results="alone", label="mine")
        for key in ("run_id", "label", "predictions", "metrics", "resamples", "strategy"):
            assert getattr(shared, key) == getattr(alone, key)
        unmeasured = {"peak_memory_bytes"}
        assert shared.resources.model_dump(exclude=unmeasured) == alone.resources.model_dump(
            exclude=unmeasured
        )
        models = (Results(Path(folder)).model_path(alone.run_id) for folder in ("results", "alone"))
        assert len({path.read_bytes() for path in models}) == 1


@pytest.mark.parametrize("gammas", [[1e-30, 1, 10], [1, 1e-30, 10]])
def test_a_failure_among_runs_that_share_their_training_costs_only_itself(gammas):
    frame = clbench.sweep("digits", "acil", seeds=[0], settings={"buffer": 600}, grid={"gamma": gammas})
    assert frame["amca"].count() == 2
    assert "too small" in frame["error"].dropna().item()


def test_a_subclass_does_not_inherit_the_promise_to_share_training():
    assert (Acil.solving_settings, type("Mine", (Acil,), {}).solving_settings) == (("gamma",), ())


def test_pseudo_features_are_drawn_once_for_all_values_of_gamma(monkeypatch):
    drawn, add = [], aef_ocl.add_sampled
    monkeypatch.setattr(aef_ocl, "add_sampled", lambda *arguments: drawn.append(add(*arguments)))
    sweep = Sweep(scenario="digits", strategies=["aef-ocl"], seeds=[0], set={"buffer": 64})
    sweep = sweep.model_copy(update={"grid": {"gamma": [10, 100, 1000]}})
    first, *others = Plan(sweep, ["aef-ocl"], Path("results")).orders
    first.carry_out("cpu", others)
    assert (len(drawn), len(Results(Path("results")).ids())) == (3, 3)  # once after each task


def test_built_in_runs_share_a_process_and_a_plugins_runs_do_not(monkeypatch):
    started = []
    monkeypatch.setattr(Worker, "begin", recording(Worker.begin, started))
    clbench.sweep("digits", ["slda", "ncm", slow.STRATEGY], seeds=[0, 1], jobs=1)
    assert [started.count(worker) for worker in dict.fromkeys(started)] == [4, 1, 1]


def recording(method, calls):
    def call(self, *arguments):
        calls.append(self)
        return method(self, *arguments)

    return call


def test_a_run_is_not_charged_the_memory_of_the_run_before_it():
    options = {"seeds": [0], "settings": {"buffer": 3000}, "jobs": 1}
    clbench.sweep("digits", ["ncm", "air", "slda"], **options)
    peak = clbench.results().set_index("strategy")["peak_memory_bytes"]
    assert peak["slda"] - peak["ncm"] < (peak["air"] - peak["ncm"]) / 4


@pytest.mark.parametrize(("gammas", "at_edge"), [("1,1e6,1e7", True), ("1e-7,1,1e7", False)])
def test_a_selected_value_at_the_edge_of_its_grid_is_pointed_out(gammas, at_edge, cli):
    options = "--set", "buffer=256", "--set", f"gamma={gammas}", "--seed", 0, "--select"
    assert ("gamma lies at the edge" in cli(*DIGITS, "--strategy", "acil", *options).err) == at_edge


def test_a_summary_that_goes_to_a_file_tells_how_far_the_runs_are(cli, monkeypatch):
    monkeypatch.setattr(conduct, "FIRST_REPORT_SECONDS", 0)
    told = cli(*DIGITS, "--strategy", "ncm", "--seed", 0).err
    assert sum(line.startswith("  ncm, seed 0: ") for line in told.splitlines()) == 1
