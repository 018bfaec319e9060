"""The analytic classifiers at CLAD-C's size, through the runner, in a process of their own.

A unit is one float64 product of two 8192x8192 matrices on the same machine. The features are generated.
"""

import json
import subprocess
import sys
import timeit

import pytest
import torch

from clbench.records.store import Results
from clbench_scenarios.clad.protocol import TASKS
from support.tables import gaussian_scenario

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def unit():
    a = torch.rand(8192, 8192, dtype=torch.float64)
    return min(timeit.repeat(lambda: a @ a, number=1, repeat=2))


@pytest.mark.parametrize(
    "method", ["acil", "aef-ocl --set pseudo=expected", "aef-ocl --set pseudo=sample", "moment-ridge"]
)
def test_classifier(benchmark, unit, method, tmp_path, capsys):
    file = gaussian_scenario(tmp_path, list(TASKS.values()), [1051] * 5 + [1050], 1024)
    command = [sys.executable, "-m", "clbench", "run", "--scenario", file, "--device", "cpu", "--json"]
    output = benchmark.pedantic(
        subprocess.check_output, [[*command, "--strategy", *method.split()]], rounds=1
    )

    record = Results(tmp_path / "results").get(json.loads(output)["run_id"])
    seconds, peak = record.seconds.train + record.seconds.eval, record.resources.peak_memory_bytes / 1e9
    benchmark.extra_info.update(unit=unit, seconds=seconds, units=seconds / unit, peak_gb=peak)
    with capsys.disabled():
        print(f"\n{method}: {seconds:.1f} s = {seconds / unit:.2f} units of {unit:.1f} s, peak {peak:.2f} GB")
    assert sum(record.scenario.samples) == 22_249
    assert record.final["amca"] > 0.3  # chance is 1/6
