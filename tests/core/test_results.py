"""Records, results.duckdb and `clbench results`."""

import csv
import json

import duckdb
import numpy as np

import clbench
from clbench.records.store import Results

RUN = "run", "--scenario", "digits", "--strategy", "acil", "--set", "buffer=32", "--json"


def stored(tmp_path, sql):
    with duckdb.connect(tmp_path / "results" / "results.duckdb", read_only=True) as connection:
        return connection.sql(sql).fetchall()


def test_the_database_holds_what_the_command_printed(cli, tmp_path):
    runs = cli(*RUN, "--seed", 4, "--seed", 1, "--seed", 4).runs
    assert stored(tmp_path, "SELECT run_id, scenario, strategy, seed, wall_seconds, format FROM runs") == [
        (run["run_id"], "digits", "acil", seed, run["seconds"]["total"], 3)
        for run, seed in zip(runs, (4, 1), strict=True)
    ]
    assert stored(tmp_path, "SELECT run_id, task, value FROM metrics WHERE name = 'amca'") == [
        (run["run_id"], 3, run["metrics"]["amca"]) for run in runs
    ]
    assert stored(tmp_path, "SELECT count(*) FROM metrics WHERE name = 'class_accuracy'") == [(2 * 3 * 10,)]
    assert stored(tmp_path, "SELECT DISTINCT config->>'buffer' FROM runs") == [("32",)]


def test_predictions_that_change_little_between_evaluations_are_stored_small_and_come_back_whole(tmp_path):
    results, draw = Results(tmp_path), np.random.default_rng(0)
    anytime = np.tile(draw.integers(100, size=50_000, dtype=np.uint8), (10, 1))
    record = clbench.run("digits", "slda")
    record.predictions = results.put_predictions([{"anytime": anytime, "loss": np.array(0.5)}])
    found = results.predictions(record)[0]
    assert results.predictions_path(record.predictions).stat().st_size < anytime.nbytes / 3
    assert np.array_equal(found["anytime"], anytime) and found["anytime"].flags.c_contiguous
    assert found["loss"].shape == ()


def test_forcing_replaces_a_run(cli, tmp_path):
    assert [cli(*RUN, *more).runs[0]["reused"] for more in ([], [], ["--force"])] == [False, True, False]
    assert stored(tmp_path, "SELECT count(*) FROM runs") == [(1,)]


def test_the_overview_shows_the_settings_that_differ(cli):
    runs = cli(*RUN).runs + cli(*RUN, "--set", "gamma=5").runs
    rows = list(csv.DictReader(cli("results", "--csv").out.splitlines()))
    assert [(row["settings"], float(row["value"])) for row in rows] == [
        (settings, run["metrics"]["amca"])
        for settings, run in zip(("gamma=0.1", "gamma=5.0"), runs, strict=True)
    ]
    assert f"{100 * runs[0]['metrics']['amca']:.2f}" in cli("results").out


def test_a_strategys_setting_does_not_hide_the_scenarios_of_the_same_name(cli):
    for size in (5, 10):
        clbench.run("digits", "joint", settings={"min_steps": 1}, scenario_settings={"batch_size": size})
    rows = csv.DictReader(cli("results", "--csv").out.splitlines())
    assert {row["settings"] for row in rows} == {"scenario.batch_size=5", "scenario.batch_size=10"}


def test_a_scenario_with_metrics_of_its_own_is_in_the_overview(cli):
    clbench.run("noise", "autoencoder")
    assert "spread" in cli("results").out


def test_labels_stay_text(cli):
    label = "=1+1'); DROP TABLE runs; --"
    cli(*RUN, "--name", label)
    assert label in cli("results").out
    assert (
        cli("results", "--csv", "--sql", "SELECT label, -1.5 AS n FROM runs").out
        == f"label,n\n'{label},-1.5\n"
    )


def test_a_query_cannot_damage_the_results(cli, refused, tmp_path):
    cli(*RUN)
    cli("results", "--sql", "DROP TABLE runs")
    assert stored(tmp_path, "SELECT count(*) FROM runs") == [(1,)]
    assert "describe runs" in refused("results", "--sql", "SELECT nonsense FROM runs")


def test_no_results(cli, tmp_path):
    assert "No finished runs" in cli("results").err
    assert not (tmp_path / "results").exists()


def test_a_damaged_or_copied_record_is_named_and_never_counted(cli, tmp_path):
    first, second = (
        tmp_path / "results" / "runs" / f"{r['run_id']}.json"
        for r in cli(*RUN, "--seed", 0, "--seed", 1).runs
    )
    first.write_text(first.read_text()[:100])
    second.with_stem("copy").write_text(second.read_text())
    shown = cli("results", "--csv", "--sql", "SELECT seed FROM runs")
    assert shown.out == "seed\n1\n"
    assert first.name in shown.err
    assert not cli(*RUN).runs[0]["reused"]


def test_a_newer_format_is_refused_and_kept(cli, refused, tmp_path):
    file = tmp_path / "results" / "runs" / f"{cli(*RUN).runs[0]['run_id']}.json"
    file.write_text(newer := json.dumps({"format": 99}))
    for command in (["results"], RUN, [*RUN, "--force"]):
        assert "Upgrade clbench" in refused(*command)
    assert file.read_text() == newer
