"""A run and `clbench results` beside 5,000 runs of 100 classes and ten tasks."""

import os
import subprocess
import sys
import time
from statistics import median

import pytest

import clbench
from support import records
from support.tables import gaussian_scenario

pytestmark = pytest.mark.slow

PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=-3, check=True); "
PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"


def timed(*words):
    """Seconds and peak gigabytes of a command, measured from a small process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, sys.executable, *map(str, words)], stderr=-3)
    return time.perf_counter() - start, int(peak) / 1e6


def test_a_large_results_folder(tmp_path, capsys):
    counts = [[5 * (label // 10 == task) for label in range(100)] for task in range(10)]
    base = clbench.run(gaussian_scenario(tmp_path / "own", counts, [5] * 100, 16), "slda", results="template")
    for i in range(1000):
        runs = records.row(base, f"m{i % 20}", [(i + seed) / 1013 for seed in range(5)], config={"i": i})
        records.store(tmp_path / "results", runs)
    os.sync()

    command = "-m", "clbench"
    run = *command, "run", "--scenario", "digits", "--strategy", "slda", "--seed"
    figures = {"results, building the index": [timed(*command, "results")]}
    for seed in range(3):
        for name, words in {
            "run alone": (*run, seed, "--results", f"alone-{seed}"),
            "run beside them": (*run, seed),
            "results": (*command, "results"),
            "results --markdown": (*command, "results", "--markdown"),
            "clbench.results()": ("-c", "import clbench; clbench.results()"),
            "compare": (*command, "compare", runs[0].row_id, runs[0].row_id, "--scenario", "own"),
        }.items():
            figures.setdefault(name, []).append(timed(*words))
    chosen = "--strategy", runs[0].row_id
    for name, words in {
        "rows list": (*command, "rows", "list"),
        "table": (*command, "table"),
        "plot of one row": (*command, "plot", "curves.pdf", *chosen),
        "leaderboard": (*command, "leaderboard"),
    }.items():
        figures[name] = [timed(*words)]
    with capsys.disabled():
        for name, measured in figures.items():
            seconds, peaks = zip(*measured, strict=True)
            print(f"\n| {name} | {median(seconds):.1f} s | {max(peaks):.2f} GB |", end="")
    assert len(clbench.results()) == 5003
