"""Checks submitted results. It reads JSON and arrays only, and scores them with the installed scenarios."""

import math
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from clbench.base.errors import UserError
from clbench.base.files import cache_dir, cached, fingerprint
from clbench.board.model import rows_of
from clbench.board.rescoring import NotAtHand, at_hand
from clbench.board.sources import bundles
from clbench.board.submission import bundle_name, seeds_fault
from clbench.contract.scenario import Scenario, Stream
from clbench.protocols.resampling import resamples
from clbench.records.bundle import LARGEST_FILE
from clbench.records.resamples import Resamples, decode
from clbench.records.schema import Record
from clbench.records.store import Results

LARGEST_UNPACKED = 500_000_000
FILES = {("runs", ".json.gz"), ("runs", ".json"), ("predictions", ".npz")}


@dataclass
class Verdict:
    bundle: str
    runs: int = 0
    rescored: int = 0
    faults: list[str] = field(default_factory=list)
    obstacle: str = ""
    """Why its runs could not be rescored."""

    @property
    def outcome(self) -> str:
        if self.faults:
            return "FAILED"
        return f"checked, but not rescored: {self.obstacle}" if self.obstacle else "ok"


def rescored_mark(record: Record) -> Path:
    """Marks lie in this machine's cache, where no submission can put one."""
    return (
        cache_dir()
        / "rescored"
        / fingerprint(record.checksum, record.resamples and record.resamples.model_dump())
    )


def verify(folder: Path, data: Sequence[Path], files: Sequence[str]) -> Iterator[Verdict]:
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Name the one that `clbench submit` wrote to.")
    if stray := [p.name for p in folder.glob("[!.]*") if not p.is_dir() and p.name != "README.md"]:
        yield Verdict(".", faults=[f"{name} does not belong here" for name in stray])
    for bundle in bundles(folder):
        verdict = Verdict(bundle.folder.name, faults=list(_file_faults(bundle.folder)))
        if not verdict.faults:
            _verify_records(bundle, verdict, data, files)
        yield verdict


def _file_faults(folder: Path) -> Iterator[str]:
    for path in (folder, *folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        kind = name.rpartition("/")[0], "".join(path.suffixes)
        if path.is_symlink():
            yield f"{name} is a link"
        elif path.is_file() and kind not in FILES:
            yield f"{name} does not belong here"
        elif path.is_file() and path.stat().st_size > LARGEST_FILE:
            yield f"{name} is larger than {LARGEST_FILE // 10**6} MB"


def _verify_records(bundle: Results, verdict: Verdict, data: Sequence[Path], files: Sequence[str]) -> None:
    records = list(bundle)
    verdict.runs, faults = len(records), verdict.faults
    faults += [f"{path.name}: {reason}" for path, reason in bundle.ignored.items()]
    used = {bundle.predictions_path(record.predictions) for record in records}
    faults += [f"{path.name} belongs to no run" for path in set(bundle.folder.glob("predictions/*")) - used]
    sound = []
    for record in records:
        if fault := _record_fault(record, bundle):
            faults.append(f"run {record.run_id}: {fault}")
        else:
            sound.append(record)
    faults += filter(None, (seeds_fault(row) for row in rows_of(records).values()))

    faults += [
        f"row {row} has {count} runs with the seed {seed}"
        for (row, seed), count in Counter((record.row_id, record.seed) for record in records).items()
        if count > 1
    ]
    if not sound:
        return
    try:
        scenario, data_set, other_version, *_ = at_hand(sound[0].scenario, data, files)
    except NotAtHand as obstacle:
        verdict.obstacle = str(obstacle)
        return
    for record in sound:
        if fault := _score_fault(
            record, bundle, scenario, scenario.cut_into_tasks(data_set, record.seed), bool(other_version)
        ):
            if other_version:  # which may score differently by right
                verdict.obstacle = other_version
            else:
                faults.append(f"run {record.run_id}: {fault}")
        else:
            cached(rescored_mark(record), Path.touch)
            verdict.rescored += 1


def _record_fault(record: Record, bundle: Results) -> str | None:
    if bundle_name(record) != bundle.folder.name:
        return f"it belongs in {bundle_name(record)}"
    if fault := bundle.predictions_fault(record):
        return fault
    try:
        with zipfile.ZipFile(bundle.predictions_path(record.predictions)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED:
                return f"its predictions unpack to more than {LARGEST_UNPACKED // 10**6} MB"
        bundle.predictions(record)
    except Exception as error:
        return f"its predictions are not plain arrays for its tasks ({error})"
    return None


def _score_fault(
    record: Record, bundle: Results, scenario: Scenario, stream: Stream, may_add: bool
) -> str | None:
    if record.scenario.tasks != list(stream.tasks):
        return "its tasks are not the scenario's"
    try:
        metrics = scenario.score(stream, bundle.predictions(record))
    except Exception as error:
        return f"its predictions cannot be scored ({type(error).__name__}: {error})"
    if may_add:  # a later version may have more metrics
        claimed_names = {metric.name for metric in record.metrics}
        metrics = [metric for metric in metrics if metric.name in claimed_names]
    if len(metrics) != len(record.metrics):
        return "it does not have the scenario's metrics"
    for found, claimed in zip(metrics, record.metrics, strict=True):
        alike = found.model_dump(exclude={"value"}) == claimed.model_dump(exclude={"value"})
        if not alike or not math.isclose(found.value, claimed.value, abs_tol=1e-9):
            what = f"{found.name} after task {found.task}"
            return f"its predictions give {found.value:.6f} for {what}, not {claimed.value:.6f}"
    if record.resamples and not _agree(
        record.resamples, resamples(scenario, stream, bundle.predictions(record), metrics)
    ):
        return "its predictions give other resamples"
    return None


def _agree(claimed: Resamples, found: Resamples | None) -> bool:
    """To within a step or two of their encoding."""
    if not found or (claimed.scheme, claimed.groups, [*claimed.deviations]) != (
        found.scheme,
        found.groups,
        [*found.deviations],
    ):
        return False
    pairs = ((decode(text), decode(found.deviations[key])) for key, text in claimed.deviations.items())
    return all(np.abs(a - b).max() <= np.abs(b).max() / 60 + 1e-12 for a, b in pairs)
