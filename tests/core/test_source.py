"""Strategies from files, and a plugin's code in its run ids."""

import json
import os
import sys
from importlib import import_module
from importlib.metadata import EntryPoint, PathDistribution, version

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


def test_a_built_in_strategys_code_is_recorded_but_is_no_part_of_its_version():
    _, code = loading.load("clbench_plugins.analytic.aef_ocl:AefOcl")
    files = {module.file.name for module in code.modules.values()}
    assert {"aef_ocl.py", "pseudo.py", "triangle.py"} < files
    assert not files & {"__init__.py", "slda.py"}
    recorded = clbench.run("digits", "aef-ocl", settings={"buffer": 8}).strategy
    assert (recorded.version, recorded.code) == ("1", code.whole)


def test_a_file_strategy_keeps_the_version_that_format_1_gave_it(tmp_path):
    assert clbench.run("digits", write(tmp_path / "a")).strategy.version == "0+0e338e7049"


def library(tmp_path, how):
    """Installs the module `helper` as the distribution `lab-tools`, as pip would have; returns its file."""
    site, project = tmp_path / "site", tmp_path / "project"
    folder = {"target": site, "develop": project}.get(how, project / "src")
    (folder / "helper").mkdir(parents=True)
    info = project / "lab_tools.egg-info" if how == "develop" else site / "lab_tools-2.5.dist-info"
    info.mkdir(parents=True)
    (info / ("PKG-INFO" if how == "develop" else "METADATA")).write_text("Name: lab-tools\nVersion: 2.5\n")
    (info / "top_level.txt").write_text("helper\n")
    if how == "target":
        (info / "RECORD").write_text("helper/__init__.py,,\n")
    elif how == "editable":
        (info / "direct_url.json").write_text(
            json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
        )
    sys.path += [str(site), str(folder)]
    (file := folder / "helper" / "__init__.py").write_text("FAVOURITE = 3\n")
    return file


@pytest.mark.parametrize("how", ["target", "editable", "develop"])
def test_an_installed_library_is_recorded_by_its_version_and_never_hashed(how, tmp_path):
    file, strategy = library(tmp_path, how), write(tmp_path / "mine")
    (tmp_path / "mine" / "helper.py").unlink()
    first = clbench.run("digits", strategy)
    file.write_text("FAVOURITE = 3\nUNUSED = 1\n")
    assert clbench.run("digits", strategy) == first
    assert first.environment.versions["lab-tools"] == "2.5"


@pytest.mark.parametrize("how", ["editable", "develop"])
def test_the_editable_project_in_which_a_strategy_lies_is_its_own_code(how, tmp_path):
    file, strategy = library(tmp_path, how), write(tmp_path / "project" / "experiments")
    (tmp_path / "project" / "experiments" / "helper.py").unlink()
    first = clbench.run("digits", strategy)
    file.write_text("FAVOURITE = 5\n")
    assert (favourite(first), favourite(clbench.run("digits", strategy))) == ("3", "5")


def test_the_versions_of_avalanche_and_of_a_plugins_requirements_are_recorded(tmp_path):
    assert clbench.run("digits", "naive").environment.versions["avalanche-lib"] == version("avalanche-lib")
    write(tmp_path / "mine", ".helper")
    requires = 'Requires-Dist: Pluggy>=1\nRequires-Dist: pytest; extra == "dev"\nRequires-Dist: absent'
    install(tmp_path, "mine", HOOK.format(target="mine.method:Constant"), requires)
    versions = clbench.run("digits", "constant").environment.versions
    assert (versions["mine"], versions["pluggy"]) == ("1", version("pluggy"))
    assert not {"pytest", "absent", "avalanche-lib"} & set(versions)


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
