"""A built-in strategy goes by its declared version, so its behaviour must not change under that version."""

from itertools import combinations

import numpy as np
import pytest

from support import pins


@pytest.mark.parametrize("name", pins.SPECS)
def test_a_strategy_behaves_as_its_version_did(name):
    for case in pins.load(name):
        job, answers = pins.measure(name, case["settings"])
        assert pins.agree(answers, case["answers"]), f"The behaviour of {name} changed. Raise its version."
        assert job.run_id(0) == case["run_id"], "The run id changed. Mark a new setting as Neutral."


def test_the_pins_tell_all_strategies_and_cases_apart():
    found = [(name, case["answers"]) for name in pins.SPECS for case in pins.load(name)]
    alike = [(a, b) for (a, x), (b, y) in combinations(found, 2) if pins.agree(np.array(x, float), y)]
    assert alike == []


def test_a_ridge_that_is_one_per_cent_stronger_is_noticed(monkeypatch):
    # By name, since loading an edited plugin in an earlier test imports the package anew.
    monkeypatch.setattr(
        "clbench_plugins.analytic.acil.Acil.solve", lambda self: self.ridge.solve(1.01 * self.config.gamma)
    )
    (case,) = pins.load("acil")
    assert not pins.agree(pins.measure("acil", case["settings"])[1], case["answers"])


@pytest.mark.parametrize("name", [name for name, spec in pins.SPECS.items() if ".analytic." in spec.target])
def test_an_analytic_method_counts_a_sample_once_however_many_epochs_there_are(name):
    case = pins.load(name)[0]
    (once, _), (thrice, answers) = (pins.measure(name, case["settings"], epochs) for epochs in (1, 3))
    assert pins.agree(answers, case["answers"])
    assert thrice.version == pins.SPECS[name].version
    # Only the wrong runs start anew, unless the method itself has changed.
    assert once.version == (thrice.version if name == "moment-ridge" else "1")
