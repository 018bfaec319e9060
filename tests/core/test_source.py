"""Strategies from files, and a plugin's code in its run ids."""

import os
import sys
from importlib import import_module
from importlib.metadata import EntryPoint, PathDistribution

import psutil
import pytest

import clbench
from clbench.discovery import loading, registry

METHOD = '''
import torch
import clbench
from {helper} import FAVOURITE

class Constant(clbench.Strategy):
    """Always gives one class."""

    def observe(self, batch):
        pass

    def classify(self, x):
        return torch.eye(10)[[FAVOURITE] * len(x)]
'''
HOOK = """
import clbench

@clbench.hookimpl
def clbench_strategies():
    return [clbench.StrategySpec("constant", "1", "{target}")]
"""


@pytest.fixture(autouse=True)
def fresh_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(loading, "_added_folders", [])
    monkeypatch.setattr(loading, "_imported", dict(loading._imported))
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def write(folder, helper="helper", favourite=3):
    folder.mkdir(exist_ok=True)
    (folder / "method.py").write_text(METHOD.format(helper=helper))
    (folder / "helper.py").write_text(f"FAVOURITE = {favourite}\n")
    return f"{folder}/method.py:Constant"


def favourite(record):
    return next(m.label for m in record.metrics if m.name == "class_accuracy" and m.value == 1)


def install(folder, name, hook, requires=""):
    (folder / name).mkdir(exist_ok=True)
    (folder / name / "__init__.py").write_text(hook)
    (info := folder / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n{requires}")
    sys.path.insert(0, str(folder))
    registry.installed().add(EntryPoint(name, name, "clbench")._for(PathDistribution(info)))


@pytest.mark.parametrize("form", ["file", "plugin", "class"])
def test_an_edit_gives_a_new_run_of_the_new_code_and_a_comment_does_not(form, tmp_path):
    strategy = write(folder := tmp_path / "mine", "helper" if form == "file" else ".helper")
    if form != "file":
        install(tmp_path, "mine", HOOK.format(target="mine.method:Constant"))
        strategy = "constant" if form == "plugin" else import_module("mine.method").Constant
    first = clbench.run("digits", strategy)

    method = folder / "method.py"
    method.write_text(method.read_text().replace("Always", "It always") + "\n# a remark\n", newline="\r\n")
    (folder / "unrelated.py").write_text("x = 1")
    assert clbench.run("digits", strategy) == first

    (folder / "helper.py").write_text("FAVOURITE = 5\n")
    second = clbench.run("digits", strategy)
    assert (favourite(first), favourite(second)) == ("3", "5")
    assert first.row_id != second.row_id


@pytest.mark.parametrize(("age", "kept"), [(0.9, True), (60, False)])
def test_an_imported_module_is_kept_unless_it_was_written_after_the_process_began(age, kept, tmp_path):
    """A checkout that is made just before the process must not count as an edit."""
    write(tmp_path / "mine", ".helper")
    (tmp_path / "mine" / "__init__.py").touch()
    sys.path.insert(0, str(tmp_path))
    for file in (tmp_path / "mine").iterdir():
        os.utime(file, (psutil.Process().create_time() + age,) * 2)
    held = import_module("mine.method").Constant
    assert (loading.load("mine.method:Constant")[0] is held) == kept


def test_a_file_strategy_is_known_by_its_code_and_not_its_folder(cli, tmp_path):
    runs = [clbench.run("digits", write(tmp_path / name, favourite=n)) for name, n in ("a3", "b4", "c3")]
    assert [favourite(run) for run in runs] == ["3", "4", "3"]
    assert runs[0] == runs[2]
    assert runs[0].strategy.name == "method.py:Constant"
    cli("check", "a/method.py:Constant")


def test_a_built_in_strategys_code_counts_too(tmp_path):
    name = "clbench_plugins.analytic.aef_ocl"
    files = {file.name for file, _ in loading._closure(name, loading.module_file(name)).values()}
    assert {"aef_ocl.py", "pseudo.py", "triangle.py"} < files
    assert not files & {"__init__.py", "slda.py"}


@pytest.mark.parametrize(
    ("given", "content", "message"),
    [
        ("absent.py:A", "", "There is no file absent.py"),
        ("m.py", "", "Name the class too"),
        ("m.py:A", "", "no attribute 'A'"),
        ("m.py:A", "class A: pass", "must be a subclass of clbench.Strategy"),
        ("m.py:A", "def (", "SyntaxError"),
        ("m.py:A", "\n1 / 0", "division by zero (m.py, line 2)"),
        ("m.py:A", "import absent", "Install what it needs"),
    ],
)
def test_a_faulty_file_is_explained(given, content, message, refused, tmp_path):
    (tmp_path / "m.py").write_text(content)
    assert message in refused("run", "--scenario", "digits", "--strategy", given)


def test_a_class_without_a_file_can_be_checked_but_not_recorded(monkeypatch):
    exec(METHOD.replace("from {helper} import FAVOURITE", "FAVOURITE = 0"), cell := {"__name__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Constant", cell["Constant"], raising=False)
    clbench.check(cell["Constant"])
    with pytest.raises(clbench.UserError, match="Move it to a file"):
        clbench.run("digits", cell["Constant"])


@pytest.mark.parametrize(
    ("hook", "requires", "message"),
    [
        (HOOK, "Requires-Dist: clbench>=99", "needs clbench>=99"),
        (HOOK.format(target="mine.absent:A"), "", "mine.absent:A is no module:Class"),
        (HOOK.format(target="mine.broken:A"), "", "SyntaxError"),
        (HOOK.replace("strategies()", "strategies(unknown)"), "", "PluginValidationError"),
        (HOOK.replace("StrategySpec", "ScenarioSpec"), "", "instead of a clbench.StrategySpec"),
        (HOOK.replace("@clbench.hookimpl", ""), "", "offers nothing"),
        ("raise SystemExit(3)", "", "SystemExit"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_error(hook, requires, message, cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "broken.py").write_text("def (")
    install(tmp_path, "mine", hook, requires)
    listed, _, problems = cli("list").out.partition("Plugin 'mine'")
    assert message in problems
    assert "aef-ocl" in listed
    assert "constant" not in listed
