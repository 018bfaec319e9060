"""A results folder: one file for each run."""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from clbench.base.errors import UserError
from clbench.base.files import atomic, locked, remove
from clbench.base.progress import note
from clbench.records.schema import FORMAT, Failure, Point, Predictions, Record

POINTS = TypeAdapter(list[Point])


class Results:
    """A results folder. A run is finished once its record exists, so that is written last."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = folder / "runs"
        self.ignored: dict[Path, str] = {}
        """The files that were met and could not be used, with the reason."""

    def path(self, run_id: str) -> Path:
        return self.runs / f"{run_id}.json"

    def ids(self) -> list[str]:
        """The names of the record files, whether or not they are sound."""
        return sorted(path.stem for path in self.runs.glob("[!.]*.json"))

    def __iter__(self) -> Iterator[Record]:
        return filter(None, map(self.get, self.ids()))

    def find(self, run_ids: Sequence[str]) -> Record | None:
        """The record of a run that may be stored under any of several ids."""
        return next(filter(None, map(self.get, run_ids)), None)

    def named(self, start: str) -> Record:
        """The record of the one run whose id starts like this."""
        ids = [run_id for run_id in self.ids() if run_id.startswith(start)]
        if len(ids) != 1 or not (record := self.get(ids[0])):
            raise UserError(
                f"{self.folder} has {'several runs' if len(ids) > 1 else 'no usable run'} whose id "
                f"starts with "
                f"{start!r}. `clbench results` lists the ids, and --results chooses another folder."
            )
        return record

    def get(self, run_id: str) -> Record | None:
        path = self.path(run_id)
        try:
            content = self._read(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        found = _parsed(content, path, run_id)
        if isinstance(found, Record):
            return found
        self.ignore(path, found)
        return None

    def _read(self, path: Path) -> bytes:
        return path.read_bytes()

    def _encoded(self, record: Record) -> bytes:
        return record.model_dump_json().encode()

    def ignore(self, path: Path, reason: str) -> None:
        if path not in self.ignored:
            note(f"Ignoring {path}: {reason}. Restore it, or delete it and repeat its run.")
        self.ignored[path] = reason

    def put(self, record: Record) -> None:
        with atomic(self.path(record.run_id)) as part:
            part.write_bytes(self._encoded(record))
        self.forget_failure(record.run_id)

    def discard(self, run_id: str) -> None:
        """Removes a run that a record with another id has replaced."""
        for file in (self.path(run_id), self.model_path(run_id), self._curves_path(run_id)):
            remove(file)
        self.forget_failure(run_id)
        shutil.rmtree(self.artifacts(run_id), ignore_errors=True)

    def relabel(self, record: Record, label: str | None, notes: list[str]) -> Record:
        """Takes in what is no part of the run's identity. Without a new label, the record keeps its own."""
        if label not in (None, record.label) or notes != record.scenario.notes:
            with locked(self.folder / record.run_id):
                record = (self.get(record.run_id) or record).model_copy(deep=True)
                record.label = record.label if label is None else label
                if notes != record.scenario.notes:
                    record.scenario.notes, record.noted = notes, datetime.now(UTC)
                self.put(record)
        return record

    def amend(self, run_id: str, **changes: Any) -> Record | None:
        """Changes what is no part of a finished run's identity or checksum."""
        with locked(self.folder / run_id):
            if (record := self.get(run_id)) and (amended := record.model_copy(update=changes)) != record:
                self.put(record := amended)
        return record

    def delete(self, run_id: str) -> None:
        """Its predictions stay, since other runs can have the same."""
        with locked(self.folder / run_id):
            self.discard(run_id)

    def put_failure(self, failure: Failure) -> None:
        with atomic(self._failure_path(failure.run_id)) as part:
            part.write_text(failure.model_dump_json(indent=1), encoding="utf-8")

    def failures(self) -> Iterator[Failure]:
        failures = (self.failure(path.stem) for path in sorted(self.folder.glob("failures/[!.]*.json")))
        return (failure for failure in failures if failure)

    def failure(self, run_id: str) -> Failure | None:
        try:
            return Failure.model_validate_json((path := self._failure_path(run_id)).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError:
            self.ignore(path, "it is damaged")
            return None

    def forget_failure(self, run_id: str) -> None:
        remove(self._failure_path(run_id))

    def _failure_path(self, run_id: str) -> Path:
        return self.folder / "failures" / f"{run_id}.json"

    def put_predictions(self, predictions: Sequence[Predictions]) -> str:
        """Arrays are stored column by column, where neighbours are more alike and compress better."""
        content = io.BytesIO()
        arrays: dict[str, Any] = {
            f"{task}/{name}": np.asarray(values, order="F")
            for task, of in enumerate(predictions, 1)
            for name, values in of.items()
        }
        np.savez_compressed(content, **arrays)
        digest = hashlib.sha256(content.getvalue()).hexdigest()
        with locked(path := self.predictions_path(digest)), atomic(path) as part:  # a damaged one is replaced
            part.write_bytes(content.getvalue())
        return digest

    def predictions(self, record: Record) -> list[Predictions]:
        """What `Scenario.score` needs to compute the record's metrics again."""
        tasks: list[Predictions] = [{} for _ in record.scenario.tasks]
        with np.load(self.predictions_path(record.predictions)) as arrays:
            for key, values in arrays.items():
                task, name = key.split("/", 1)
                tasks[int(task) - 1][name] = np.asarray(values, order="C")
        return tasks

    def predictions_fault(self, record: Record) -> str | None:
        path = self.predictions_path(record.predictions)
        if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == record.predictions:
            return None
        return "its predictions are missing or were changed"

    def put_curves(self, run_id: str, points: Sequence[Point]) -> None:
        remove(path := self._curves_path(run_id))
        if points:
            with atomic(path) as part:
                part.write_text(json.dumps(points, separators=(",", ":")))

    def curves(self, run_id: str) -> list[Point]:
        try:
            return POINTS.validate_json((path := self._curves_path(run_id)).read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError:
            self.ignore(path, "it is damaged")
            return []

    def _curves_path(self, run_id: str) -> Path:
        return self.folder / "curves" / f"{run_id}.json"

    def model_path(self, run_id: str) -> Path:
        return self.folder / "models" / f"{run_id}.safetensors"

    def put_artifacts(self, run_id: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            with atomic(self.artifacts(run_id) / name) as part:
                part.write_bytes(content)

    def artifacts(self, run_id: str) -> Path:
        return self.folder / "artifacts" / run_id

    def predictions_path(self, digest: str) -> Path:
        return self.folder / "predictions" / f"{digest}.npz"


class _AnyFormat(BaseModel):
    format: int


def _parsed(content: bytes, path: Path, run_id: str) -> Record | str:
    """The record, or what is wrong with it."""
    try:
        record = Record.model_validate_json(content)
    except ValidationError as error:
        try:
            _refuse_newer(_AnyFormat.model_validate_json(content).format, path)
        except ValidationError:
            return "it is damaged"
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    _refuse_newer(record.format, path)
    if record.run_id != run_id:
        return f"it is a copy of run {record.run_id} under another name"
    if record.run_id != record.expected_run_id():
        return "its id does not follow from its scenario, settings and seed"
    if record.checksum != record.expected_checksum():
        return "its scores or costs were changed after the run"
    return record


def _refuse_newer(found: int, path: Path) -> None:
    if found > FORMAT:
        raise UserError(
            f"{path} has format {found}, but this clbench reads up to {FORMAT}. "
            "Upgrade clbench, or choose another folder with --results."
        )
