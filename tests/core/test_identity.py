"""Ids outlive refactoring and new settings, and never merge results that differ."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import pytest

import clbench
from clbench.base.settings import neutral_keys
from clbench.board.sources import bundles
from clbench.discovery import registry
from clbench.records.store import Results
from clbench_plugins.analytic.slda import Slda, SldaConfig
from support.records import boards, sealed

ROOT = Path(__file__).parents[2]
DERIVED = """
from clbench_plugins.analytic.slda import Slda
class Mine(Slda):
    pass
"""
IDS = """
import json, clbench
runs = [clbench.run("digits", strategy, force=True) for strategy in ("slda", "mine.py:Mine")]
print(json.dumps([[run.run_id, run.row_id, run.board_id, run.strategy.code] for run in runs]))
"""


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_an_edit_without_effect_and_new_neutral_settings_change_no_id(tmp_path):
    copy = tmp_path / "copy"
    for package in ("clbench", "plugins/clbench_plugins", "scenarios/clbench_scenarios"):
        shutil.copytree(ROOT / package, copy / Path(package).name)
    edit(copy / "clbench_plugins/analytic/numerics/triangle.py", "gamma: float", 'gamma: "float"')
    edit(copy / "clbench_scenarios/digits.py", "class Digits", "UNUSED = 1\nclass Digits")
    setting = "    added: typing.Annotated[int, clbench.Neutral(0)] = 0\n"
    for file, first in (
        ("scenario.py", "    batch_size: PositiveInt"),
        ("strategy.py", "    precision: Literal"),
    ):
        edit(copy / "clbench/contract" / file, "from abc", "import typing, clbench\nfrom abc")
        edit(copy / "clbench/contract" / file, first, setting + first)
    (tmp_path / "mine.py").write_text(DERIVED)

    def edited(*words):
        return subprocess.check_output(
            [sys.executable, *words], env=os.environ | {"PYTHONPATH": str(copy)}, text=True
        )

    before = [clbench.run("digits", strategy) for strategy in ("slda", "mine.py:Mine")]
    for run, (*ids, code) in zip(before, json.loads(edited("-c", IDS)), strict=True):
        assert ids == [run.run_id, run.row_id, run.board_id]
        assert code != run.strategy.code
    assert {run.scenario.config["added"] for run in Results(tmp_path / "results")} == {0}
    shutil.copytree(
        *ROOT.glob("leaderboards/digits-d*"), tmp_path / "leaderboards" / f"digits-{before[0].board_id}"
    )
    assert re.search(r"(\d\d+) +\1  ok", edited("-m", "clbench", "verify"))


def with_setting(monkeypatch, default):
    class Config(SldaConfig):
        scale: Annotated[float, clbench.Neutral(1.0)] = default

    monkeypatch.setattr(Slda, "Config", Config)


def test_a_new_setting_counts_once_it_leaves_its_neutral_value(cli, monkeypatch):
    first = clbench.run("digits", "slda")
    with_setting(monkeypatch, 2.0)
    same, other = (clbench.run("digits", "slda", seed=1, settings=given) for given in ({"scale": 1}, {}))
    assert first.row_id == same.row_id != other.row_id
    assert same.strategy.config["scale"] == 1
    assert sorted(row.title for row in boards([first, same, other])[0].rows) == ["slda", "slda scale=2.0"]
    assert re.findall(r"scale=\S+", cli("results").out) == ["scale=2.0"]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, "") for name in ("digits", "digits-ssl")),
        *(
            (f"split-{name}", "tasks")
            for name in ("mnist", "fashion-mnist", "cifar100", "cifar10", "eurosat")
        ),
        ("clad", "size evaluation"),
        ("rs", "tasks size"),
        ("table", "size bands white"),
        ("table-ssl", "size bands white tile probe_bands probe_white"),
    ],
)
def test_no_setting_was_added_to_a_scenarios_identity(name, keys):
    scenario, _ = registry.load(registry.installed().scenarios[name], clbench.Scenario)
    config = scenario.Config(
        **{key: "" for key, field in scenario.Config.model_fields.items() if field.is_required()}
    )
    assert config.model_dump().keys() - neutral_keys(config) == {
        "batch_size",
        "epochs",
        "shuffle",
        *keys.split(),
    }


def test_a_derived_strategy_starts_a_new_row_when_its_base_does(tmp_path):
    (tmp_path / "mine.py").write_text(DERIVED)
    first, specs = clbench.run("digits", "mine.py:Mine"), registry.installed().built_in
    specs[:] = [replace(spec, version="3") if spec.name == "slda" else spec for spec in specs]
    assert (
        clbench.run("digits", "mine.py:Mine").strategy.version
        == first.strategy.version.replace("+slda.2", "+slda.3")
        != first.strategy.version
    )


@pytest.fixture
def released(tmp_path):
    """The submitted default row of slda on digits, in format 1, as the local results and as a submission."""
    (source,) = bundles(ROOT / "tests" / "fixtures" / "submitted-1")
    runs = list(source)
    assert {run.format for run in runs} == {1}
    for folder in (tmp_path / "results", tmp_path / "leaderboards" / source.folder.name):
        for file in (
            f for run in runs for f in (source.path(run.run_id), source.predictions_path(run.predictions))
        ):
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / file.parent.name)
    return sorted(runs, key=lambda run: run.seed)


def seeds_by_row():
    return (
        clbench.results("SELECT list(seed ORDER BY seed) AS s FROM runs GROUP BY row_id")["s"]
        .map(list)
        .tolist()
    )


def test_a_further_seed_joins_a_row_of_format_1_whose_runs_are_not_repeated(released, cli):
    done = cli("sweep", "--scenario", "digits", "--strategy", "slda", "--json").runs
    assert [(run["run_id"], run["reused"]) for run in done] == [(run.run_id, True) for run in released]
    assert clbench.run("digits", "slda", seed=2) == released[2]
    assert clbench.run("digits", "slda", seed=3).format == 3
    assert seeds_by_row() == [[0, 1, 2, 3]]
    cli("submit")
    assert cli("verify").out.split()[-3:] == ["4", "4", "ok"]
    assert "rows: 1." in cli("leaderboard").out


def test_forcing_replaces_a_run_of_format_1_but_not_its_submission(released, cli, tmp_path):
    forced = clbench.run("digits", "slda", force=True)
    assert (forced.label, forced.row_id) == (released[0].label, released[0].row_id)
    assert set(Results(tmp_path / "results").ids()) == {forced.run_id, *(run.run_id for run in released[1:])}
    cli("submit")
    assert cli("verify").out.split()[-3:] == ["3", "3", "ok"]


def test_a_run_that_merged_folders_hold_in_both_formats_counts_once(released, tmp_path):
    again, results = clbench.run("digits", "slda", results=tmp_path / "other"), Results(tmp_path / "results")
    results.put(again)
    assert seeds_by_row() == [[0, 1, 2]]
    assert again.run_id in set(clbench.results()["run_id"])
    results.discard(again.run_id)
    assert seeds_by_row() == [[0, 1, 2]]


def test_a_run_of_an_edited_built_in_in_format_1_keeps_a_row_of_its_own(released, tmp_path):
    edited = released[0].model_copy(deep=True)
    edited.strategy.version = "1+0123456789"
    Results(tmp_path / "results").put(sealed(edited))
    assert sorted(seeds_by_row()) == [[0], [0, 1, 2]]
