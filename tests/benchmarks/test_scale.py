"""Time and memory as streams grow, through the command line, on 1,024 generated features."""

import time

import numpy as np
import pytest

from clbench_scenarios.clad.protocol import TASKS
from support import speed
from support.tables import gaussian_scenario

pytestmark = pytest.mark.slow

CLAD = np.array(list(TASKS.values()))
STREAMS = {
    "clad": (CLAD, [1051] * 6),
    "ten-times-clad": (10 * CLAD, [10_510] * 6),
    "1000-classes": ([np.geomspace(50, 2, 1000).round().astype(int)] * 2, [6] * 1000),
}


@pytest.mark.parametrize("strategy", ["slda", "er", "moment-ridge"])
@pytest.mark.parametrize("stream", STREAMS)
def test_scale(benchmark, stream, strategy, tmp_path, capsys):
    file, start = gaussian_scenario(tmp_path, *STREAMS[stream], 1024), time.perf_counter()
    record = benchmark.pedantic(speed.command, (file, strategy, "cpu"), rounds=1)
    peak, phases = (
        record.resources.peak_memory_bytes / 1e9,
        ", ".join(f"{k} {s:.1f}" for k, s in record.seconds),
    )
    with capsys.disabled():
        print(f"\n{stream}, {strategy}: {time.perf_counter() - start:.1f} s ({phases}), peak {peak:.2f} GB")
        print(f"AMCA {record.final['amca']:.1%}")
    assert record.final["amca"] > 1.2 / len(record.scenario.classes)
