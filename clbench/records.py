"""The record of a finished run, and the results folder that keeps one file for each."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from clbench.errors import UserError
from clbench.progress import note
from clbench.storage import atomic, cached

FORMAT = 1

Predictions = dict[str, NDArray[Any]]


class Metric(BaseModel):
    task: int
    """From 1. A metric of the whole run belongs to the last task."""
    name: str
    label: str | None = None
    """The class, for a per-class metric."""
    value: FiniteFloat
    support: int | None = None
    """How many evaluation samples it rests on."""
    fraction: bool = True
    """Whether it is a share, which tables show in per cent."""


class ScenarioInfo(BaseModel):
    name: str
    plugin: str
    """The registered scenario, which differs from `name` for a scenario file."""
    version: str
    kind: str
    config: dict[str, Any]
    fingerprint: str
    classes: list[str]
    tasks: list[str]
    samples: list[int]
    notes: list[str]


class StrategyInfo(BaseModel):
    name: str
    version: str
    config: dict[str, Any]
    precision: str
    role: str
    exemplars: int | None
    extra_passes: int


class BackboneInfo(BaseModel):
    name: str
    weights: str
    """SHA-256 of the weights file."""
    preprocessing: dict[str, Any]
    precision: str
    frozen: bool = True
    """If not, the strategy trained it and counts its parameters, and no features were extracted."""
    parameters: int = 0
    extracted_on: str | None = None
    cached: bool = False


class Seconds(BaseModel):
    total: float
    data: float
    features: float
    train: float
    eval: float


class Resources(BaseModel):
    parameters: int
    state_bytes: int
    peak_memory_bytes: int
    peak_device_bytes: int | None


class Environment(BaseModel):
    device: str
    hardware: str
    threads: int
    system: str
    versions: dict[str, str]


class Record(BaseModel):
    format: int = FORMAT
    run_id: str
    label: str | None
    finished: datetime
    scenario: ScenarioInfo
    strategy: StrategyInfo
    backbone: BackboneInfo | None
    seed: int
    metrics: list[Metric]
    seconds: Seconds
    resources: Resources
    environment: Environment
    predictions: str = Field(pattern="^[0-9a-f]{64}$")
    """SHA-256, and thereby the name, of the predictions file."""

    @property
    def final(self) -> dict[str, float]:
        """The metrics over all classes, after the last task."""
        last = len(self.scenario.tasks)
        return {m.name: m.value for m in self.metrics if m.task == last and m.label is None}


class Results:
    """A results folder. A run is finished once its record exists, so that is written last."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = folder / "runs"

    def path(self, run_id: str) -> Path:
        return self.runs / f"{run_id}.json"

    def __iter__(self) -> Iterator[Record]:
        records = (self.get(path.stem) for path in sorted(self.runs.glob("[!.]*.json")))
        return (record for record in records if record)

    def get(self, run_id: str) -> Record | None:
        path = self.path(run_id)
        if not path.exists():
            return None
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(
                    f"{path} has format {fields['format']}, but this clbench reads up to {FORMAT}. "
                    "Upgrade clbench, or choose another folder with --results."
                )
            record = Record.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            note(f"Ignoring {path}: it is damaged. Restore it, or repeat its run.")
            return None
        if record.run_id != run_id:
            note(f"Ignoring {path}: it is a copy of run {record.run_id} under another name.")
            return None
        return record

    def put(self, record: Record) -> None:
        with atomic(self.path(record.run_id)) as part:
            part.write_text(record.model_dump_json(indent=1), encoding="utf-8")

    def put_predictions(self, predictions: Sequence[Predictions]) -> str:
        content = io.BytesIO()
        arrays: dict[str, Any] = {
            f"{task}/{name}": values for task, of in enumerate(predictions, 1) for name, values in of.items()
        }
        np.savez_compressed(content, **arrays)
        digest = hashlib.sha256(content.getvalue()).hexdigest()
        cached(self._predictions_path(digest), lambda part: part.write_bytes(content.getvalue()))
        return digest

    def predictions(self, record: Record) -> list[Predictions]:
        """What `Scenario.score` needs to compute the record's metrics again."""
        tasks: list[Predictions] = [{} for _ in record.scenario.tasks]
        with np.load(self._predictions_path(record.predictions)) as arrays:
            for key, values in arrays.items():
                task, name = key.split("/", 1)
                tasks[int(task) - 1][name] = values
        return tasks

    def put_artifacts(self, run_id: str, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            with atomic(self.artifacts(run_id) / name) as part:
                part.write_bytes(content)

    def artifacts(self, run_id: str) -> Path:
        return self.folder / "artifacts" / run_id

    def _predictions_path(self, digest: str) -> Path:
        return self.folder / "predictions" / f"{digest}.npz"
