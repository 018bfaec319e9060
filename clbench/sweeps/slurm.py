"""A sweep's runs as a Slurm job array. Only squeue is asked about them: not every cluster has sacct."""

import getpass
import shutil
import signal
import subprocess
from contextlib import suppress
from typing import Any

from clbench.base.errors import UserError
from clbench.base.files import atomic
from clbench.base.progress import note
from clbench.records import index
from clbench.records.store import Results
from clbench.sweeps.definition import Slurm
from clbench.sweeps.orders import Order, Poll

LARGEST_ARRAY = 1000
"""Slurm's default limit."""
MOST_TIMEOUTS = 100


class Task:
    """Runs on a node. submitit would requeue it at once on a warning; this checkpoints first."""

    def __init__(self, device: str) -> None:
        self.device = device

    def __call__(self, order: Order) -> None:
        warned = False

        def warn(*_: object) -> None:
            nonlocal warned
            warned = True
            signal.raise_signal(signal.SIGTERM)

        signal.signal(signal.SIGTERM, signal.default_int_handler)
        requeue: Any = signal.signal(signal.SIGUSR2, warn)
        try:
            order.carry_out(self.device)
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if warned:  # otherwise it was cancelled, or pre-empted by Slurm, which then requeues it itself
                requeue(signal.SIGUSR2, None)
            raise
        index.refresh(Results(order.folder))  # the sweep's own process may be gone

    def checkpoint(self, order: Order) -> object:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, order)


class Cluster:
    pause = 5.0

    def __init__(self, slurm: Slurm, jobs: int | None, device: str) -> None:
        if not shutil.which("sbatch"):
            raise UserError(
                "There is no sbatch here. Run this on the cluster's login node, or without Slurm."
            )
        resources = _ask("sinfo", "--noheader", f"--partition={slurm.partition}", "--format=%G")
        if not resources:
            raise UserError(f"Slurm does not answer, or has no partition {slurm.partition!r}. Try sinfo.")
        gpus = int(device != "cpu" and "gpu" in resources) if slurm.gpus is None else slurm.gpus
        # With a GPU asked for, a node where it does not work must fail rather than crawl.
        self.task = Task("cuda" if gpus and device == "auto" else device)
        self.parameters = {
            "job_name": "clbench",
            "partition": slurm.partition,
            "time": slurm.minutes,
            "gres": "gpu:1" if gpus else None,
            "cpus_per_task": slurm.cpus or (4 if gpus else 1),
            "mem": slurm.memory,
            "array_parallelism": jobs or LARGEST_ARRAY,
            "stderr_to_stdout": True,
            "additional_parameters": {"requeue": True} | slurm.options,
            # Since Slurm 22.05, srun does not take the job's cores by itself.
            "setup": ["export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK"],
        }
        self.jobs: dict[str, Order] = {}

    def submit(self, orders: list[Order]) -> None:
        """Runs that an earlier sweep left in the queue are followed, not submitted again."""
        if (queue := _queue()) is None:
            raise UserError("Slurm's squeue does not answer. Try again later.")
        for order in orders:
            with suppress(FileNotFoundError):
                if (job := order.log.with_suffix(".job").read_text()) in queue:
                    self.jobs[job] = order
        queued = {order.run_id for order in self.jobs.values()}
        new = [order for order in orders if order.run_id not in queued]
        for start in range(0, len(new), LARGEST_ARRAY):
            self._submit_array(new[start : start + LARGEST_ARRAY])
        note(f"Submitted {len(new):,} runs to Slurm; {len(queued):,} were in its queue already.")

    def _submit_array(self, orders: list[Order]) -> None:
        try:
            import submitit
        except ImportError as error:
            raise UserError("Slurm needs submitit. Install clbench with its extra slurm.") from error
        executor = submitit.SlurmExecutor(orders[0].log.parent / "slurm", max_num_timeout=MOST_TIMEOUTS)
        executor.update_parameters(**self.parameters)
        try:
            jobs = executor.map_array(self.task, orders)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {error}\nChange the --slurm options.") from error
        for order, job in zip(orders, jobs, strict=True):
            self.jobs[job.job_id] = order
            with atomic(order.log.with_suffix(".job")) as part:
                part.write_text(job.job_id)
            order.log.unlink(missing_ok=True)
            order.log.symlink_to(job.paths.stdout)

    def poll(self) -> Poll:
        if (queue := _queue()) is None:
            return Poll([], [])
        cause = "Its Slurm job {} ended without a result: cancelled, or out of memory or time."
        ended = [(self.jobs.pop(job), cause.format(job)) for job in list(self.jobs) if job not in queue]
        for folder in {order.folder for order, _ in ended}:
            # Until a folder is listed, NFS may remember that a file was missing.
            list(folder.glob("*/*.json"))
        return Poll([order for job, order in self.jobs.items() if queue[job] == "RUNNING"], ended)

    def stop(self) -> None:
        if arrays := sorted({job.partition("_")[0] for job in self.jobs}):
            note(f"The jobs go on. The same command follows them; `scancel {' '.join(arrays)}` ends them.")


def _ask(*command: str) -> str | None:
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else answer.stdout


def _queue() -> dict[str, str] | None:
    """The state of each of the user's jobs, or None if Slurm does not answer."""
    listing = _ask(
        "squeue", "--noheader", "--array", "--all", f"--user={getpass.getuser()}", "--format=%i %T"
    )
    return None if listing is None else dict(line.split() for line in listing.splitlines())
