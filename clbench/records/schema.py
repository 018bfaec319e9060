"""What is stored of a run."""

from datetime import datetime
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from clbench.base.files import fingerprint

FORMAT = 1

HEADLINES = ("final_accuracy", "amca", "micro_map")
"""Runs are ranked and selected by the first of these metrics that they have."""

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

    @property
    def identity(self) -> list[Any]:
        return [self.name, self.plugin, self.version, self.config, self.fingerprint]


class StrategyInfo(BaseModel):
    name: str
    version: str
    config: dict[str, Any]
    precision: str
    role: str
    exemplars: int | None
    extra_passes: int

    @property
    def identity(self) -> list[Any]:
        return [self.name, self.version, self.config]


class BackboneInfo(BaseModel):
    name: str
    architecture: str
    weights: str
    """SHA-256 of the weights file."""
    preprocessing: dict[str, Any]
    precision: str
    frozen: bool = True
    """If not, the strategy trained it and counts its parameters, and no features were extracted."""
    parameters: int = 0
    extracted_on: str | None = None
    cached: bool = False

    @property
    def identity(self) -> list[Any]:
        return [self.architecture, self.weights, self.preprocessing]


def run_id(inputs: list[Any], strategy: list[Any], seed: int) -> str:
    """From the identities of the scenario and backbone, and the strategy's name, version and config."""
    return fingerprint(inputs, strategy, seed)[:16]


class Seconds(BaseModel):
    total: FiniteFloat
    data: FiniteFloat
    features: FiniteFloat
    train: FiniteFloat
    eval: FiniteFloat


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
    metrics: list[Metric] = Field(min_length=1)
    seconds: Seconds
    resources: Resources
    environment: Environment
    predictions: str = Field(pattern="^[0-9a-f]{64}$")
    """SHA-256, and thereby the name, of the predictions file."""
    checksum: str = ""
    """Of the outcome, as it was when the run finished."""

    def expected_checksum(self) -> str:
        scores = [[m.task, m.name, m.label, m.value, m.support] for m in self.metrics]
        costs = [self.seconds.total, self.resources.parameters, self.resources.state_bytes]
        declared = [self.strategy.role, self.strategy.exemplars, self.strategy.extra_passes]
        return fingerprint(self.run_id, self.predictions, scores, costs, declared)

    def expected_run_id(self) -> str:
        inputs = [self.scenario.identity, self.backbone and self.backbone.identity]
        return run_id(inputs, self.strategy.identity, self.seed)

    @property
    def board_id(self) -> str:
        """Equal for the runs whose scores can be compared."""
        return fingerprint(self.scenario.identity)[:12]

    @property
    def row_id(self) -> str:
        """Equal for the runs that differ only in their seed."""
        backbone = self.backbone and self.backbone.identity
        return fingerprint(self.scenario.identity, self.strategy.identity, backbone)[:12]

    @property
    def final(self) -> dict[str, float]:
        """The metrics over all classes, after the last task."""
        last = len(self.scenario.tasks)
        return {m.name: m.value for m in self.metrics if m.task == last and m.label is None}

    @property
    def headline(self) -> str:
        return next((name for name in HEADLINES if name in self.final), next(iter(self.final), ""))

    def summary(self) -> dict[str, object]:
        """What `--json` prints."""
        return {
            "run_id": self.run_id,
            "scenario": self.scenario.name,
            "strategy": self.strategy.name,
            "seed": self.seed,
            "label": self.label,
            "config": self.strategy.config,
            "metrics": self.final,
            "seconds": self.seconds.model_dump(),
            "device": self.environment.device,
            "features_cached": self.backbone and self.backbone.cached,
        }


class Failure(BaseModel):
    """A run that raised an error, or whose process was killed during a sweep."""

    format: int = FORMAT
    run_id: str
    scenario: str
    strategy: str
    seed: int
    error: str
