"""Runs one seed of a job and records it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from clbench.base.errors import UserError, described
from clbench.base.files import locked, remove
from clbench.base.progress import note
from clbench.base.settings import neutral_keys
from clbench.compute.hardware import environment
from clbench.contract.state import retained_bytes
from clbench.engine.job import Job
from clbench.engine.training import train
from clbench.records import index
from clbench.records.schema import Failure, Record, Resources, Seconds, StrategyInfo
from clbench.records.store import Results


class Outcome(NamedTuple):
    record: Record
    reused: bool


def run_job(job: Job, seed: int, results: Results, label: str | None = None, force: bool = False) -> Outcome:
    outcome = record_job(job, seed, results, label, force)
    index.refresh(results)
    return outcome


def record_job(job: Job, seed: int, results: Results, label: str | None, force: bool = False) -> Outcome:
    """Leaves the index and results.duckdb as they are."""
    if not 0 <= seed < 2**63:
        raise UserError(f"The seed {seed} is out of range. Choose one from 0 to 2**63 - 1.")
    seed = int(seed)
    run_id, *earlier_ids = run_ids = job.run_ids(seed)
    checkpoint, *outdated = (results.folder / "checkpoints" / f"{name}.pt" for name in run_ids)
    with locked(results.folder / run_id):
        earlier = results.find(run_ids)
        if force or earlier is None:
            note(f"Run {run_id}: {job.spec.name} on {job.chosen.name}, seed {seed}, {job.device}.")
            if force:
                remove(checkpoint)
            kept = earlier.label if earlier and label is None else label
            results.put(record := _execute(job, seed, results, checkpoint, kept))
            for name in earlier_ids:
                results.discard(name)
            for file in (checkpoint, *outdated):
                remove(file)
            return Outcome(record, reused=False)
    edited = earlier.strategy.code not in (None, job.code.whole)
    remark = f", by other code that was also version {job.version}" if edited else ""
    note(f"Run {earlier.run_id} is already finished{remark}. --force repeats it.")
    return Outcome(results.relabel(earlier, label, list(job.stream.notes)), reused=True)


@contextmanager
def _recording_failure(job: Job, seed: int, results: Results) -> Iterator[None]:
    """So that a board can show that a seed is missing because it failed."""
    try:
        yield
    except Exception as error:
        with suppress(UserError):  # a full disk must not hide the first error
            results.put_failure(
                Failure(
                    run_id=job.run_id(seed),
                    scenario=job.chosen.name,
                    strategy=job.spec.name,
                    seed=seed,
                    error=described(error),
                )
            )
        raise


def _execute(job: Job, seed: int, results: Results, checkpoint: Path, label: str | None) -> Record:
    prepared = job.prepared  # before seeding: building a backbone draws numbers, and a cache hit does not
    with _recording_failure(job, seed, results):
        loop = train(job, seed, checkpoint)
    meters = loop.meters
    with meters.phase("eval"):
        metrics = job.scenario.score(loop.stream, loop.predictions)

    strategy, backbone = loop.strategy, prepared.backbone
    results.put_artifacts(job.run_id(seed), strategy.artifacts())
    seconds = {"data": prepared.data_seconds, "features": prepared.features_seconds}
    seconds |= {phase: meters.seconds[phase] for phase in ("train", "eval")}
    record = Record(
        run_id=job.run_id(seed),
        label=label,
        finished=datetime.now(UTC),
        scenario=job.chosen.info(seed),
        strategy=StrategyInfo(
            name=job.spec.name,
            version=job.version,
            config=job.settings,
            neutral=neutral_keys(job.config),
            code=job.code.whole,
            precision=strategy.precision,
            role=job.spec.role,
            exemplars=strategy.exemplars,
            extra_passes=strategy.extra_passes,
        ),
        backbone=backbone,
        seed=seed,
        metrics=metrics,
        seconds=Seconds(total=sum(seconds.values()), **seconds),
        resources=Resources(
            parameters=strategy.parameter_count() + (backbone.parameters if backbone else 0),
            state_bytes=retained_bytes(strategy.state_dict()),
            peak_memory_bytes=meters.peaks["host"],
            peak_device_bytes=meters.peaks.get("device"),
        ),
        environment=environment(job.device, job.library_versions()),
        predictions=results.put_predictions(loop.predictions),
    )
    return record.model_copy(update={"checksum": record.expected_checksum()})
