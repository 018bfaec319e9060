"""On a real Slurm. CLBENCH_TEST_PARTITION names a partition whose nodes share pytest's temporary folder."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clbench.sweeps.slurm import Cluster
from support import slow
from support.speed import sequence_scenario
from support.toys import SMALL_MAE

PARTITION = os.environ.get("CLBENCH_TEST_PARTITION")
pytestmark = pytest.mark.skipif(not PARTITION, reason="set CLBENCH_TEST_PARTITION to a Slurm partition")


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_a_sweep_survives_preemption_and_its_own_restart_and_equals_the_local_one(cli, monkeypatch):
    command = ["sweep", "--scenario", "digits", "--strategy", slow.STRATEGY, "--seed", "0", "--seed", "1"]
    command += ["--set", "fault=dawdles", "--device", "cpu", "--json"]
    cluster = [*command, "--slurm", PARTITION, "--memory", "2G", "--minutes", "30"]
    with subprocess.Popen([sys.executable, "-m", "clbench", *cluster], stderr=-1, text=True) as sweep:
        slow.wait_until(lambda: slow.steps(0) and slow.steps(1))
        sweep.send_signal(signal.SIGINT)
        assert "The jobs go on" in sweep.stderr.read()

    # One is warned as before its time limit, and the other is taken off its node as in a pre-emption.
    jobs = sorted(file.read_text() for file in Path("results/logs").glob("*.job"))
    slurm("scancel", "--signal=USR2", jobs[0])
    slurm("scontrol", "requeue", jobs[1])
    for job in jobs:
        slow.wait_until(
            lambda job=job: "PENDING" in slurm("squeue", "--array", f"--jobs={job}", "--format=%T")
        )
    Path("mended").touch()
    submit = Cluster.submit

    def submit_and_release(self, orders):
        submit(self, orders)
        for job in jobs:
            slurm("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait two minutes

    monkeypatch.setattr(Cluster, "submit", submit_and_release)
    resumed = cli(*cluster)
    assert "Submitted 0 runs to Slurm; 2 were in its queue already" in resumed.err
    for seed in (0, 1):
        steps = slow.steps(seed)
        assert len(steps) == len({step[:2] for step in steps}) == 47
        assert len({step[2] for step in steps}) == 2
    local = cli(*command, "--results", "local").runs
    assert [(r["run_id"], r["metrics"]) for r in resumed.runs] == [(r["run_id"], r["metrics"]) for r in local]


def test_failed_jobs_cost_only_themselves(cli):
    command = (
        "sweep",
        "--scenario",
        "digits",
        "--strategy",
        slow.STRATEGY,
        "--seed",
        0,
        "--device",
        "cpu",
        "--json",
    )
    outcome = cli(*command, "--set", "fault=raises,dies,none", "--slurm", PARTITION, "--memory", "2G", code=1)
    assert [run["config"]["fault"] for run in outcome.runs] == ["none"]
    assert "on purpose" in outcome.err
    assert "ended without a result" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--slurm", "absent"], "no partition"), (["--slurm", PARTITION, "--memory", "900T"], "refused")],
)
def test_what_slurm_cannot_give_is_explained(flags, message, cli):
    assert message in cli("sweep", "--scenario", "digits", "--strategy", "slda", *flags, code=2).err


def test_runs_wait_for_their_shared_work_in_the_queue_and_not_on_a_node(cli, monkeypatch, tmp_path):
    file, waiting, poll = sequence_scenario(tmp_path / "own", 8, [6, 6]), {}, Cluster.poll

    def watch(self):
        lines = slurm("squeue", "--array", "--noheader", "--format=%i %E").splitlines()
        waiting.update(line.split() for line in lines if "afterany" in line)
        return poll(self)

    monkeypatch.setattr(Cluster, "poll", watch)
    command = [
        "sweep",
        "--scenario",
        file,
        "--scenario-set",
        "epochs=2",
        "--seed",
        0,
        "--device",
        "cpu",
        "--json",
    ]
    command += [
        "--strategy",
        "mae",
        "--strategy",
        "lump",
        *(f"--set={key}={value}" for key, value in SMALL_MAE.items()),
    ]
    runs = cli(*command, "--slurm", PARTITION, "--memory", "2G").runs
    assert (len(waiting), len(set(waiting.values()))) == (
        3,
        2,
    )  # the first task behind the decoding, and two runs behind it
    logs = [Path(f"results/logs/{run['run_id']}.log").read_text() for run in runs]
    assert [("Reusing" in log, "Waiting for" in log) for log in logs] == [(True, False)] * 2
    assert not list(Path("results/checkpoints").glob("*.pt"))
