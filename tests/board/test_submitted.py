"""The boards in this repository."""

import shlex
from pathlib import Path

import pytest

from clbench.board.commands import command
from clbench.board.sources import bundles
from clbench.board.summary import readme
from clbench.board.verification import verify
from clbench.discovery.resolve import choose_scenario
from clbench.records.selection import edges
from clbench.sweeps.definition import define
from support.records import boards

ROOT = Path(__file__).parents[2]
FOLDER, SWEEPS = ROOT / "leaderboards", ROOT / "sweeps" / "boards"


@pytest.fixture(scope="module")
def submitted():
    return boards(record for bundle in bundles(FOLDER) for record in bundle)


def wholly_rescored(data=(), scenarios=()):
    verdicts = list(verify(FOLDER, data, scenarios))
    assert [fault for verdict in verdicts for fault in verdict.faults] == []
    return {verdict.bundle.rpartition("-")[0] for verdict in verdicts if verdict.rescored == verdict.runs}


def test_the_embedded_boards_are_rescored():
    assert wholly_rescored() >= {"digits", "digits-ssl"}


def test_the_stand_ins_are_rescored(real_data):
    names = {"bdd-c", "rs-open", "rs-open-pretrained"}
    files = [str(SWEEPS / "scenarios" / f"{name}.toml") for name in names]
    assert wholly_rescored([real_data / "bdd-c", real_data / "rs-open"], files) >= names


def test_their_readme_is_current(submitted):
    assert (FOLDER / "README.md").read_text(encoding="utf-8") == readme(submitted)


def test_they_stay_small_enough_for_a_clone():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*") if path.is_file()) < 25e6


@pytest.mark.parametrize("file", sorted(SWEEPS.glob("*.toml")), ids=lambda file: file.stem)
def test_a_sweep_file_has_a_row_for_each_of_its_strategies_and_labels(file, submitted):
    sweep, _ = define(file, {})
    chosen = choose_scenario(sweep.scenario, preset=sweep.groups[0].preset, settings=sweep.scenario_set)
    settings = chosen.scenario.config.model_dump(mode="json").items()
    (rows,) = [
        board.rows
        for board in submitted
        if board.scenario.name == chosen.name and board.scenario.config.items() <= settings
    ]
    for group in sweep.groups:
        label = group.label or ("selected" if group.select else "")
        found = {row.first.strategy.name for row in rows if label in "".join(row.labels)}
        assert found >= set(group.strategies)


def test_no_selected_value_lies_at_the_edge_of_its_grid(submitted):
    selected = [row.first for board in submitted for row in board.rows if row.first.selected_from]
    assert len(selected) > 80
    at_edge = [run for run in selected if edges(run.selected_from, run.strategy.config)]
    assert [(run.scenario.name, run.strategy.name) for run in at_edge] == []


@pytest.mark.parametrize("strategy", ["slda", "gkeal", "er", "joint", "ewc", "si", "gem"])
def test_a_rows_command_still_gives_its_scores(strategy, submitted, cli):
    digits = next(board for board in submitted if board.scenario.name == "digits")
    row = next(row for row in digits.rows if row.first.strategy.name == strategy)
    scores = [run["metrics"]["amca"] for run in cli(*shlex.split(command(row))[1:], "--json").runs]
    assert scores == pytest.approx([run.final["amca"] for run in row.runs], abs=0.003)  # five predictions
