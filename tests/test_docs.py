"""The manual's Python examples run as they stand."""

import re
from importlib import import_module
from importlib.metadata import EntryPoint
from pathlib import Path

from PIL import Image

import clbench
from clbench import database, registry
from support.toys import SMALL_MAE

DOCS = Path(__file__).parent.parent / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_running_from_python(capsys):
    exec(*examples("running.md"), {})
    assert 0.6 < float(capsys.readouterr().out.split()[0]) < 0.9


def test_the_plugins(tmp_path, monkeypatch):
    (tmp_path / "nearest_mean").mkdir()
    for name, code in zip(("__init__", "strategy", "halves"), examples("plugins.md"), strict=True):
        (tmp_path / "nearest_mean" / f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    registry.installed().add(EntryPoint("nearest-mean", "nearest_mean", "clbench"))
    registry.installed().scenarios["halves"] = clbench.ScenarioSpec(
        "halves", "1", "nearest_mean.halves:Halves"
    )
    clbench.check("nearest-mean")
    assert clbench.run("halves", "nearest-mean").final["amca"] > 0.8
    assert clbench.run("digits", "nearest-mean").final["amca"] > 0.6


def test_wrapping_an_avalanche_plugin(tmp_path, monkeypatch):
    (tmp_path / "rwalk.py").write_text(*examples("baselines.md"))
    monkeypatch.syspath_prepend(tmp_path)
    clbench.check(import_module("rwalk").RWalk)


def test_loading_the_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record, names = clbench.run("noise", "mae", settings=SMALL_MAE), {}
    exec(examples("mae.md")[0].replace("RUN_ID", record.run_id), names)
    assert names["encoder"](names["transform"](Image.new("RGB", (30, 20)))[None]).shape == (1, 16)


def test_every_column_is_described():
    described = re.findall(r"`(\w+)`", (DOCS / "results.md").read_text())
    assert {*database.RUNS, *database.METRICS} <= set(described)
