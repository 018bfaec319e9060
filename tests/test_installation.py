"""clbench as users install it: into a new virtual environment, away from the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_a_wheel_and_a_git_url_run_the_main_job_and_a_generated_plugin(real_data, tmp_path):
    def call(program, *words):
        return subprocess.check_output([tmp_path / "venv" / "bin" / program, *words], text=True)

    subprocess.check_call([sys.executable, "-m", "venv", "venv"])
    call("pip", "wheel", "--no-deps", ROOT)
    for name, source in {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}.items():
        call("pip", "uninstall", "--yes", "clbench")
        call("pip", "install", source)
        options = "--set", "backbone=resnet18.a1_in1k@64", "--set", "buffer=1024", "--results", name, "--json"
        data = "--scenario", "clad", "--data", real_data / "soda-layout"
        assert (
            json.loads(call("clbench", "run", *data, "--strategy", "aef-ocl", *options))["metrics"]["amca"]
            > 0.2
        )

        call("clbench", "new-plugin", plugin := f"from-{name}")
        call("pip", "install", f"./{plugin}")
        assert plugin in call("clbench", "list")
        call("clbench", "check", plugin)
        call("clbench", "sweep", "--scenario", "digits", "--strategy", plugin, "--results", name)
        assert "Boards: 2, rows: 2" in call("clbench", "leaderboard", "--results", name)
        assert plugin in (tmp_path / "site" / "data.js").read_text()
