"""Rows with failed seeds, rows that differ from their submission, and rows that are hidden, named or
selected."""

import re
import shlex

import pytest

import clbench
from clbench.board.commands import command
from clbench.board.sources import bundles, stored_boards
from clbench.records.store import Results
from clbench_plugins.analytic.ncm import Ncm
from support.tables import image_scenario

SEEDS = "--seed", 0, "--seed", 1, "--seed", 2
ON = "--scenario", "digits"


def shown_rows(tmp_path):
    (board,) = stored_boards(Results(tmp_path / "results"), bundles(tmp_path / "leaderboards"))
    return board.rows


def test_a_row_with_a_failed_seed_is_marked_everywhere_and_not_submitted(cli, refused, monkeypatch):
    for name in ("ncm", "slda"):
        cli("run", *ON, "--strategy", name, *SEEDS)
    with monkeypatch.context() as patch:
        patch.setattr(Ncm, "score", lambda self, f: f[:, :10] * float("nan"))
        cli("run", *ON, "--strategy", "ncm", "--seed", 3, code=2)
    for words in (
        ["results", "--latex"],
        ["results", "--markdown"],
        ["compare", "ncm", "slda", *ON],
        ["rows", "list"],
    ):
        assert "failed on 1 of 4 seeds" in cli(*words).out
    assert "ncm failed on digits with seed 3" in cli("results").err
    assert cli("compare", "ncm", "slda", *ON, "--json").runs[0]["failed_seeds"] == [[3], []]
    assert "would flatter it" in refused("submit", "--strategy", "ncm")
    cli("run", *ON, "--strategy", "ncm", "--seed", 3)
    cli("submit", "--strategy", "ncm")


def test_a_run_that_differs_from_its_submission_is_shown_apart_and_can_replace_it(
    cli, refused, monkeypatch, tmp_path
):
    for name in ("ncm", "slda"):
        cli("run", *ON, "--strategy", name, *SEEDS)
    cli("submit")
    monkeypatch.setattr(Ncm, "score", lambda self, f: f.double() @ self.sums.T)
    score = cli("run", *ON, "--strategy", "ncm", *SEEDS, "--force", "--json").runs[0]["metrics"]["amca"]
    compared = cli("compare", "ncm", "slda", *ON).out
    assert "differ from the submitted row's for seed 0, 1, 2" in compared
    assert f"{100 * score:.2f}" in compared
    assert len(shown_rows(tmp_path)) == 3
    assert "--replace corrects" in refused("submit", "--strategy", "ncm")
    cli("submit", "--replace")
    assert f"{100 * score:.2f}" in (tmp_path / "leaderboards" / "README.md").read_text()
    assert cli("verify").out.split()[-3:] == ["6", "6", "ok"]
    assert len(shown_rows(tmp_path)) == 2


def test_a_local_extra_seed_leaves_the_submitted_row_alone(cli, tmp_path):
    cli("run", *ON, "--strategy", "ncm", *SEEDS)
    cli("submit")
    cli("run", *ON, "--strategy", "ncm", "--seed", 3)
    assert sorted((row.submitted, len(row.runs)) for row in shown_rows(tmp_path)) == [(False, 4), (True, 3)]


def test_boards_of_one_scenario_are_told_apart_and_compare_takes_the_users_own(cli, tmp_path):
    both = *ON, "--strategy", "ncm", "--strategy", "slda"
    for tasks in (2, 5):
        cli("sweep", *both, "--scenario-set", f"tasks={tasks}", "--results", "others")
    cli("submit", "--results", "others")
    lines = (tmp_path / "leaderboards" / "README.md").read_text().splitlines()
    assert {line for line in lines if line.startswith("## ")} == {"## digits tasks=2", "## digits tasks=5"}
    cli("sweep", *both)
    assert "AMCA" in cli("compare", "ncm", "slda", *ON).out


def test_damaged_predictions_are_never_submitted_and_are_mended(cli, refused, tmp_path):
    cli("run", *ON, "--strategy", "slda", *SEEDS)
    next((tmp_path / "results" / "predictions").glob("*.npz")).write_bytes(b"PK")
    assert "Repeat it with --force" in refused("submit")
    assert not (tmp_path / "leaderboards").exists()
    cli("run", *ON, "--strategy", "slda", *SEEDS, "--force")
    cli("submit")
    next((tmp_path / "leaderboards").rglob("*.npz")).write_bytes(b"PK")
    cli("submit")
    cli("verify")


def test_a_submitted_command_names_the_scenarios_file_and_submit_says_what_others_lack(cli, tmp_path):
    (file := image_scenario(tmp_path / "data")).rename(tmp_path / "files.toml")
    cli(
        "run",
        "--scenario",
        tmp_path / "files.toml",
        "--data",
        file.parent,
        "--strategy",
        "ncm",
        "--set",
        "backbone=none",
        *SEEDS,
    )
    assert "others need files.toml, so commit it too" in cli("submit").err
    words = shlex.split(command(*shown_rows(tmp_path)))
    assert words[2:6] == ["--scenario", "files.toml", "--data", "DIR"]
    assert all(run["reused"] for run in cli(*words[1:5], "data", *words[6:], "--json").runs)


@pytest.mark.parametrize("first", ["0.0001,0.001", "0.0001,0.0002,0.0003"])
def test_only_the_latest_search_marks_a_row_as_selected(first, cli):
    for grid in (first, "0.001,0.1"):
        swept = cli("sweep", *ON, "--strategy", "slda", "--set", f"shrinkage={grid}", "--select", "--seed", 0)
        assert re.search(rf"slda shrinkage=[\d.]+ \(selected from shrinkage={grid}\)", swept.out)
    shown = cli("results", "--markdown").out
    assert (shown.count("| slda"), shown.count("selected")) == (2, 1)
    assert "slda shrinkage=0.1 (selected from shrinkage=0.001,0.1)" in shown


def test_a_winning_value_is_named_even_if_it_turns_its_setting_off(cli):
    search = "--set", "schedule=constant,steps", "--set", "lr=1e-30"  # nothing is learnt, so the first wins
    swept = cli("sweep", *ON, "--strategy", "er", *search, "--select", "--seed", 0)
    assert "er lr=1e-30 schedule=constant (selected from" in swept.out


def test_rows_are_named_hidden_and_deleted(cli, refused, tmp_path):
    ncm, slda = (clbench.run("digits", name) for name in ("ncm", "slda"))
    cli("rows", "name", "ncm", "SimpleCIL")
    cli("rows", "hide", slda.row_id)
    shown = cli("results", "--latex").out
    assert ("SimpleCIL" in shown, "slda" in shown) == (True, False)
    assert "hidden" in cli("rows", "list").out
    cli("rows", "show", slda.row_id)
    assert len(shown_rows(tmp_path)) == 2
    assert "Add --yes" in refused("rows", "delete", ncm.row_id)
    assert "no row 'x'" in refused("rows", "delete", ncm.row_id, "x", "--yes")
    cli("rows", "delete", ncm.row_id, "--yes")
    assert clbench.results()["run_id"].tolist() == [slda.run_id]
    assert not list((tmp_path / "results").rglob(f"[!.]*/{ncm.run_id}.*"))
