"""moment-ridge without each of its parts, on the driving stream."""

import os
from pathlib import Path
from statistics import fmean

import pytest

import clbench
from clbench_plugins.analytic import moment_ridge
from clbench_plugins.analytic.numerics import discriminant

pytestmark = pytest.mark.slow

SCENARIO = Path(__file__).parents[2] / "sweeps" / "boards" / "scenarios" / "bdd-c.toml"
USERS_CACHE = os.environ.get("CLBENCH_CACHE")
CHANGES = {
    "whole": (moment_ridge, "RUN", moment_ridge.RUN),
    "no correction for noisy means": (discriminant.Discriminant, "noise", lambda self, *_: 0 * self.trust),
    "equal weights": (moment_ridge, "RARE", 1e9),
    "ridge 0.01": (discriminant, "RIDGES", [0.01]),
    "ridge 1": (discriminant, "RIDGES", [1]),
    "ridge 30": (discriminant, "RIDGES", [30]),
}


def test_ablation(real_data, monkeypatch, capsys):
    if USERS_CACHE:
        monkeypatch.setenv("CLBENCH_CACHE", USERS_CACHE)
    options = {"data": real_data / "bdd-c", "settings": {"buffer": 2048}, "force": True}
    scores = {}
    for name, change in CHANGES.items():
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            runs = (clbench.run(SCENARIO, "moment-ridge", seed=seed, **options) for seed in range(3))
            scores[name] = fmean(run.final["amca"] for run in runs)
    with capsys.disabled():
        print(*(f"\n| {name} | {100 * score:.1f} |" for name, score in scores.items()))
    assert len(set(scores.values())) > 4
