import os
import subprocess
import sys
import tomllib

import pytest


def test_the_generated_plugins_pass_their_own_tests(cli, tmp_path):
    """Their entry points are registered as an installer would, from their pyproject.toml."""
    cli("new-plugin", "my-method")
    cli("new-plugin", "nested/My_Data", "--scenario")
    folders = [tmp_path / "my-method", tmp_path / "nested" / "My_Data"]
    for folder in folders:
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        ((name, module),) = project["entry-points"]["clbench"].items()
        (info := folder / "src" / f"{name}-0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
        (info / "entry_points.txt").write_text(f"[clbench]\n{name} = {module}\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(folder / "src") for folder in folders)}
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", *folders], env=environment, capture_output=True, text=True
    )
    assert "2 passed" in tested.stdout, tested.stdout


def test_a_strategy_takes_at_most_30_lines(cli, tmp_path):
    cli("new-plugin", "mine")
    files = [tmp_path / "mine" / "pyproject.toml", *(tmp_path / "mine" / "src").rglob("*.py")]
    assert sum(len(file.read_text().splitlines()) for file in files) <= 30


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my method", "cannot name"),
        ("2nd", "cannot name"),
        ("class", "cannot name"),
        ("acil", "installed"),
        ("torch", "installed"),
    ],
)
def test_names_that_cannot_work_are_refused(name, message, refused, tmp_path):
    assert message in refused("new-plugin", name)
    assert not (tmp_path / name).exists()


def test_nothing_is_overwritten(cli, refused):
    cli("new-plugin", "mine")
    assert "not an empty folder" in refused("new-plugin", "mine")
