"""SIGKILL at seeded moments of each phase, and processes that compete."""

import random
import signal

import duckdb
import pytest

from clbench.records.store import Results
from support.speed import random_backbone
from support.tables import image_scenario

PHASES = {
    "preparing": ["survey", "Images.load"],
    "extracting": ["FeatureCache.features"],
    "training": ["Loop._train", "Loop.evaluate"],
    "checkpointing": ["Checkpoints.save"],
    "recording": ["Results.put_predictions", "Results.put", "remove", "refresh"],
}
KILLS = 7
OFTEN = """
from clbench.engine import checkpoints
from clbench.backbones import cache as features
checkpoints.INTERVAL_SECONDS = checkpoints.WORK_PER_SAVE = 0
features.SHARD = 5
"""


def in_database(folder):
    with duckdb.connect(folder / "results.duckdb", read_only=True) as connection:
        return sorted(run_id for (run_id,) in connection.sql("SELECT run_id FROM runs").fetchall())


@pytest.fixture
def command(tmp_path):
    file, backbone = (
        image_scenario(tmp_path / "own", 16, "batch_size = 3"),
        random_backbone(tmp_path, "test_vit"),
    )
    return "run", "--scenario", file, "--strategy", "er", "--set", f"backbone={backbone}", "--json"


@pytest.mark.parametrize("phase", PHASES)
def test_after_a_kill_the_same_command_gives_the_uninterrupted_result(
    phase, command, forked, monkeypatch, tmp_path
):
    command = (*command, "--seed", 0, "--seed", 1)

    def attempt(name, line):
        for folder in ("cache", "results"):
            monkeypatch.setenv(f"CLBENCH_{folder.upper()}", str(tmp_path / name / folder))
        return forked(*command, fault=f"{OFTEN}at_line({PHASES[phase]}, {line})")

    def outcome(name):
        results = Results(tmp_path / name / "results")
        assert in_database(results.folder) == [record.run_id for record in results]
        return [(r.run_id, r.metrics, str(results.predictions(r))) for r in results]

    lines = int(attempt("whole", 0).err.rpartition("lines ")[2].split()[0])
    expected = outcome("whole")
    assert len(expected) == 2
    # How many lines run depends a little on what is cached, so the very last ones are left out.
    for line in random.Random(phase).sample(range(1, lines * 3 // 4), KILLS):
        killed = attempt(str(line), line)
        assert killed.code == -signal.SIGKILL
        again = forked(*command, fault=OFTEN)
        assert again.code == 0, again.err
        assert outcome(str(line)) == expected
        assert all(run["reused"] for run in again.runs[: len(killed.runs)])


def test_the_same_run_started_twice_at_once_is_done_once(command, forked, tmp_path):
    outcomes = forked.together(command, command, command)
    assert sorted(outcome.runs[0]["reused"] for outcome in outcomes) == [False, True, True]
    assert in_database(tmp_path / "results") == list({outcome.runs[0]["run_id"] for outcome in outcomes})


def test_sixteen_runs_at_once_beside_an_open_notebook(forked, tmp_path):
    command = "run", "--scenario", "digits", "--strategy", "slda", "--json", "--seed"
    first = forked(*command, 16)
    with duckdb.connect(tmp_path / "results" / "results.duckdb") as notebook:
        outcomes = forked.together(*((*command, seed) for seed in range(16)))
        assert notebook.sql("SELECT count(*) FROM runs").fetchall() == [(17,)]
    assert [outcome.code for outcome in outcomes] == [0] * 16
    assert in_database(tmp_path / "results") == sorted(o.runs[0]["run_id"] for o in (first, *outcomes))
