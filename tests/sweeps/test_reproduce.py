"""`clbench reproduce`."""

import os
import re
import tomllib
from pathlib import Path

import pytest

import clbench
from clbench.discovery import registry
from clbench.sweeps.definition import define
from clbench_scenarios.reproductions import ENTRIES

PAPERS = Path(__file__).parents[2] / "sweeps" / "papers"


def offer(*figures):
    sweep = {
        "scenario": "digits",
        "strategies": ["acil"],
        "seeds": [0],
        "set": {"buffer": 64},
        "grid": {"gamma": [0.1, 1e6]},
    }
    registry.installed().reproductions["mine"] = clbench.Reproduction(
        "mine", "A paper", "none", "seconds", sweep, figures
    )


def test_the_list_gives_source_data_and_cost_and_says_what_was_not_run(cli):
    offer()
    shown = cli("reproduce").out
    assert (
        "mine\n  Source: A paper\n  Data:   none\n  Cost:   seconds\n  Result: It has not been run." in shown
    )
    assert {"cosmae-table-2", "aef-ocl-table-1", "ranpac-cifar100"} <= set(shown.split())


def test_each_figure_gets_a_verdict(cli, refused):
    score = 100 * clbench.run("digits", "acil", settings={"buffer": 64}).final["amca"]
    right = clbench.Figure("acil", "amca", score + 0.3, 0.4, {"gamma": 0.1})
    offer(right, clbench.Figure("acil", "amca", 1, None, {"gamma": 1e6}))
    assert re.search(
        rf"{score + 0.3:.2f} +{score:.2f} +reproduced within 0.4\n.*not comparable",
        cli("reproduce", "mine").out,
    )
    offer(right, clbench.Figure("acil", "amca", score, 0.4, {"gamma": 1e6}))
    assert "DIFFERS" in cli("reproduce", "mine", code=1).out
    offer(clbench.Figure("slda", "amca", score, 100))
    assert "NOT MEASURED" in cli("reproduce", "mine", code=1).out
    assert "Did you mean 'mine'" in refused("reproduce", "mien")
    assert "clbench data fetch split-cifar100" in refused("reproduce", "ranpac-cifar100")


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_an_entry_runs_the_strategies_of_its_figures_and_equals_its_sweep_file(entry):
    assert {figure.strategy for figure in entry.figures} <= set(define(None, dict(entry.sweep))[1])
    if "table" in entry.name:
        assert tomllib.loads((PAPERS / f"{entry.name}.toml").read_text()) == entry.sweep


@pytest.mark.slow
@pytest.mark.skipif(
    "CLBENCH_MNIST" not in os.environ, reason="set CLBENCH_MNIST to a folder with MNIST's files"
)
def test_split_mnist_reaches_the_published_accuracy(cli):
    assert cli("reproduce", "split-mnist", "--data", os.environ["CLBENCH_MNIST"]).out.count("reproduced") == 2
