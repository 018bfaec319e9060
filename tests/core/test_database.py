"""results.duckdb and the index behind it."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import clbench
from clbench.records import database
from clbench.records.store import Results

RUN = "run", "--scenario", "digits", "--strategy", "slda", "--json"
FILE = "results/results.duckdb"
MINE = "CREATE TABLE notes AS SELECT 7 AS n; CREATE VIEW seeds AS SELECT seed FROM runs"
NOTEBOOK = """
import duckdb, sys
connection = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
for line in sys.stdin:
    print(connection.execute(line).fetchall(), flush=True)
connection.close()
"""


def stored(sql, file=FILE, read_only=True):
    with duckdb.connect(file, read_only=read_only) as connection:
        return connection.execute(sql).fetchall()


@contextmanager
def notebook(read_only=False, file=FILE):
    """Another process that holds the file open, and answers queries."""
    command = [sys.executable, "-c", NOTEBOOK, file, str(read_only)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:

        def ask(sql):
            print(sql, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert ask("SELECT 1") == "[(1,)]"
        ask.process = process
        yield ask


def test_a_users_tables_and_views_survive_every_command(cli):
    cli(*RUN)
    stored(MINE, read_only=False)
    for command in ((*RUN, "--seed", 1), ("results",), ("leaderboard",), (*RUN, "--force")):
        cli(*command)
        assert stored("FROM notes, seeds ORDER BY seed") == [(7, 0), (7, 1)]


def test_an_open_notebook_blocks_no_run_and_sees_it(cli, tmp_path):
    (first,) = cli(*RUN, "--name", "old").runs
    with notebook() as ask:
        cli(*RUN, "--seed", 0, "--seed", 1, "--seed", 2, "--name", "it's new")
        assert ask("SELECT count(*), count(DISTINCT label) FROM runs") == "[(3, 1)]"
        Results(tmp_path / "results").path(first["run_id"]).unlink()
        assert cli("results", "--csv", "--sql", "SELECT count(*) AS n FROM runs").out == "n\n2\n"
    queries = "FROM runs ORDER BY ALL", "FROM metrics ORDER BY ALL", "DESCRIBE runs"
    waiting = list(map(stored, queries))
    assert [len(rows) for rows in waiting[:2]] == [2, 2 * 37]
    cli("results")
    assert not (tmp_path / "results" / ".index" / "pending").exists()
    assert list(map(stored, queries)) == waiting


def test_a_reader_blocks_no_run_and_sees_it_when_it_reconnects(cli):
    cli(*RUN)
    with notebook(read_only=True):
        cli(*RUN, "--seed", 1)
        assert stored("SELECT count(*) FROM runs") == [(2,)]


def test_what_a_killed_notebook_committed_is_kept(cli, tmp_path):
    cli(*RUN)
    with notebook() as ask:
        ask(MINE)
        ask.process.kill()
    assert (tmp_path / f"{FILE}.wal").exists()
    cli(*RUN, "--seed", 1)
    assert stored("FROM notes, seeds ORDER BY seed", read_only=False) == [(7, 0), (7, 1)]


def test_a_table_that_is_written_during_an_update_is_kept(cli, monkeypatch):
    cli(*RUN)
    with monkeypatch.context() as patch:
        fill = database._fill
        patch.setattr(database, "_fill", lambda *given: (fill(*given), stored(MINE, read_only=False)))
        cli(*RUN, "--seed", 1)
    assert stored("FROM notes, seeds ORDER BY seed") == [(7, 0), (7, 1)]


def test_a_file_that_windows_refuses_to_replace_blocks_no_run(cli, monkeypatch):
    cli(*RUN)
    replace = Path.replace

    def as_on_windows(part, target):
        if target.name == "results.duckdb":
            (error := PermissionError(13, "Access is denied")).winerror = 5
            raise error
        return replace(part, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    cli(*RUN, "--seed", 1)
    cli("sweep", "--scenario", "digits", "--strategy", "slda")
    assert stored("SELECT count(*) FROM runs") == [(3,)]


def test_what_a_notebook_writes_before_and_after_a_run_is_kept(cli):
    cli(*RUN)
    with notebook() as ask:
        ask(MINE)
        cli(*RUN, "--seed", 1)
        ask("INSERT INTO notes VALUES (8)")
    cli(*RUN, "--seed", 2)
    assert stored("SELECT sum(n), (SELECT count(*) FROM seeds) FROM notes") == [(15, 3)]


@pytest.mark.parametrize("opening", ["write", "read", "attach"])
def test_a_run_from_the_notebook_that_has_the_file_open(opening):
    clbench.run("digits", "slda")
    with duckdb.connect(
        ":memory:" if opening == "attach" else FILE, read_only=opening == "read"
    ) as connection:
        if opening == "attach":
            connection.execute(f"ATTACH '{FILE}' AS r; USE r")
        clbench.run("digits", "slda", seed=1)
        assert connection.sql("SELECT count(*) FROM runs").fetchall() == [(2,)]
    assert len(clbench.results()) == len(stored("FROM runs")) == 2


def test_a_folder_with_an_awkward_name_can_be_moved_and_the_file_stands_alone(cli, tmp_path):
    folder = tmp_path / "Zoë's [a]*"
    cli(*RUN, "--results", folder)
    moved = shutil.move(folder, tmp_path / "it's [b]")
    cli("results", "--results", moved)
    with notebook(file=moved / "results.duckdb") as ask:
        cli(*RUN, "--seed", 1, "--results", moved)
        assert ask("SELECT count(*) FROM runs") == "[(2,)]"
    cli("results", "--results", moved)
    shutil.copy(moved / "results.duckdb", "alone.duckdb")
    shutil.rmtree(moved)
    assert stored("SELECT count(*) FROM runs", "alone.duckdb") == [(2,)]


def test_the_records_stay_the_truth(cli):
    cli(*RUN)
    stored("UPDATE stored.metrics SET value = 1", read_only=False)
    assert clbench.results()["amca"].item() < 1
    assert stored("SELECT value < 1 FROM metrics WHERE name = 'amca'") == [(True,)]


def test_only_new_records_are_read(cli, monkeypatch, tmp_path):
    cli(*RUN, "--seed", 1, "--seed", 2)
    read, get = [], Results.get
    monkeypatch.setattr(Results, "get", lambda self, run_id: read.append(run_id) or get(self, run_id))
    (run,) = cli(*RUN).runs
    for options in ([], ["--markdown"], ["--sql", "FROM metrics"]):
        cli("results", *options)
    assert len(clbench.results()) == 3
    assert {name for name in read if name in Results(tmp_path / "results").ids()} == {run["run_id"]}


@pytest.mark.parametrize("command", [RUN, ("results",)])
@pytest.mark.parametrize("pattern", ["results.duckdb", ".index/*.duckdb"])
@pytest.mark.parametrize(
    "content",
    [None, lambda old: b"rubbish", lambda old: old[:20_000], lambda old: old[:12288] + old[:12287:-1]],
)
def test_a_lost_or_damaged_file_is_built_anew(content, pattern, command, cli, tmp_path):
    cli(*RUN)
    (file,) = (tmp_path / "results").glob(pattern)
    file.write_bytes(content(file.read_bytes())) if content else file.unlink()
    cli(*command)
    assert stored("SELECT count(*) FROM runs") == [(1,)]
    assert len(list(tmp_path.glob("results/damaged-*"))) == bool(content and pattern == "results.duckdb")


def test_a_file_of_the_earlier_layout_is_converted_and_opens_in_old_releases_of_duckdb(cli, tmp_path):
    (tmp_path / "results").mkdir()
    stored(f"CREATE TABLE runs (seed INT); CREATE TABLE metrics (task INT); {MINE}", read_only=False)
    cli(*RUN)
    assert stored("FROM notes, seeds") == [(7, 0)]
    header = (tmp_path / FILE).read_bytes()[8:20]
    assert (header[:4], int.from_bytes(header[4:], "little")) == (b"DUCK", 64)  # all that DuckDB 1.1 reads


@pytest.mark.skipif(
    int(duckdb.__version__.partition(".")[0]) < 2, reason="needs a type that old releases lack"
)
def test_a_users_table_that_old_releases_cannot_hold_is_kept(cli, tmp_path):
    (tmp_path / "results").mkdir()
    stored("CREATE TABLE notes AS SELECT 7::VARIANT AS n", read_only=False)
    cli(*RUN, "--seed", 0, "--seed", 1)
    assert stored("SELECT n::INT, seed FROM notes, runs ORDER BY seed") == [(7, 0), (7, 1)]
