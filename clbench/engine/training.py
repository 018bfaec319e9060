"""Takes a loop to its end: seeded, checkpointed, and within the device's memory."""

import gc
from contextlib import suppress
from pathlib import Path

from clbench.base.files import locked, remove
from clbench.base.progress import note
from clbench.base.seeds import derive
from clbench.compute.determinism import exact_kernels, seeded
from clbench.compute.hardware import explaining_limits, is_out_of_memory
from clbench.contract.state import retained_bytes
from clbench.engine import rehearsal
from clbench.engine.checkpoints import Checkpoints
from clbench.engine.job import Job
from clbench.engine.loop import Loop
from clbench.engine.meters import Meters
from clbench.records.store import Results


def share(job: Job, seed: int, results: Results, first_task: bool) -> None:
    """Does only the work that other runs will find in the cache: the inputs, and perhaps the first task."""
    job.prepared  # noqa: B018
    if not first_task:
        return
    checkpoint = results.folder / "checkpoints" / f"{job.run_id(seed)}-first-task.pt"
    with locked(checkpoint):
        with suppress(_FirstTaskDone):
            train(job, seed, checkpoint, only_first_task=True)
        remove(checkpoint)


class _FirstTaskDone(Exception):
    pass


class _NoRoomForTheTask(Exception):
    pass


def train(job: Job, seed: int, checkpoint: Path, only_first_task: bool = False) -> Loop:
    """If the device runs out of memory while it holds a task, the run goes on from its checkpoint by
    streaming."""

    def attempt(may_hold: bool) -> Loop:
        meters = Meters(job.device)
        with seeded(derive(seed, "strategy"), job.device), meters.watching_memory():
            loop = Loop(job, seed, meters, may_hold)
            checkpoints = Checkpoints(checkpoint, loop)
            checkpoints.resume()
            retained_bytes(loop.strategy.state_dict())  # refuses a state that cannot be saved, early

            def between_batches() -> None:
                if only_first_task and (loop.predictions or loop.step > loop.tasks[0].steps):
                    raise _FirstTaskDone
                checkpoints.consider()

            try:
                with checkpoints.catching_signals():
                    loop.run(between_batches, checkpoints.stop_if_asked)
            except RuntimeError as error:
                if is_out_of_memory(error) and loop.feed.held is not None:
                    raise _NoRoomForTheTask from None
                raise
        return loop

    with exact_kernels(job.device, job.deterministic), explaining_limits(job.device):
        if rehearsal.is_due(job):
            rehearsal.rehearse(job)
        with suppress(_NoRoomForTheTask):
            return attempt(may_hold=True)
        note("The device has no room for a whole task beside the training. Streaming the samples instead.")
        gc.collect()
        return attempt(may_hold=False)
