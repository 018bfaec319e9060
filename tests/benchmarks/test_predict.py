"""A kept model on few and on many images, through the command line and through Python.

The model reads pixels, so the times are clbench's own and not a backbone's.
"""

import subprocess
import sys
import time

import pytest

import clbench
from support.speed import crop_scenario
from support.tables import png

pytestmark = pytest.mark.slow

PYTHON = "import clbench, pathlib, sys; files = sorted(pathlib.Path(sys.argv[2]).iterdir()); "
PYTHON += "print('label', *clbench.load(sys.argv[1]).classify(files), sep='\\n')"


@pytest.mark.parametrize("count", [200, 2000, 20_000])
def test_predict(count, tmp_path, capsys):
    file = crop_scenario(tmp_path / "own", [[20] * 5], [5] * 5)
    run_id = clbench.run(file, "ncm", settings={"backbone": "none"}).run_id
    (folder := tmp_path / "new").mkdir()
    for seed in range(count):
        (folder / f"{seed:05}.png").write_bytes(png(seed, (64, 64)))

    labels = []
    for name, words in {"predict": ("-m", "clbench", "predict"), "clbench.load": ("-c", PYTHON)}.items():
        start = time.perf_counter()
        lines = subprocess.check_output([sys.executable, *words, run_id, folder], text=True).splitlines()
        labels.append([line.rpartition(",")[2] for line in lines[1:]])
        with capsys.disabled():
            print(f"\n| {name} | {count:,} images | {time.perf_counter() - start:.1f} s |", end="")
    assert labels[0] == labels[1]
    assert len(labels[0]) == count
