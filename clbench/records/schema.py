"""What is stored of a run."""

from datetime import datetime
from typing import Any

from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat

from clbench.base.files import fingerprint
from clbench.records.format1 import RELEASED_VERSIONS
from clbench.records.resamples import Resamples, key

FORMAT = 3

HEADLINES = ("final_accuracy", "amca", "micro_map")
"""Runs are ranked and selected by the first of these metrics that they have."""

HIGHER_IS_BETTER = {
    **dict.fromkeys(HEADLINES, True),
    **dict.fromkeys(["accuracy", "class_accuracy", "mean_class_accuracy", "task_accuracy"], True),
    **dict.fromkeys(["seen_accuracy", "average_accuracy", "backward_transfer"], True),
    **dict.fromkeys(["task_incremental_accuracy", "online_accuracy", "anytime_accuracy"], True),
    **dict.fromkeys(["average_precision", "macro_map"], True),
    **dict.fromkeys(["forgetting", "reconstruction_loss", "reconstruction_forgetting"], False),
}
"""The direction of each metric that clbench defines."""

Predictions = dict[str, NDArray[Any]]
Point = tuple[int, str, int, float]
"""Of a logged curve: the task, the name, how often that name had been logged in the task, and the value."""


class Metric(BaseModel):
    task: int
    """From 1, or 0 for a pretrained start. A metric of the whole run belongs to the last task."""
    name: str
    label: str | None = None
    """The class, for a per-class metric."""
    value: FiniteFloat
    support: int | None = None
    """How many evaluation samples it rests on."""
    fraction: bool = True
    """Whether it is a share, which tables show in per cent."""
    higher_is_better: bool | None = Field(
        default_factory=lambda given: HIGHER_IS_BETTER.get(given.get("name", ""))
    )
    """A metric that does not say this cannot rank rows or select settings."""


class Configured(BaseModel):
    name: str
    version: str
    config: dict[str, Any]
    neutral: list[str] = []
    """The settings that were added after this version, and have the value that changes nothing."""

    @property
    def settings(self) -> dict[str, Any]:
        """The part of the config that belongs to the identity."""
        return {name: value for name, value in self.config.items() if name not in self.neutral}


class ScenarioInfo(Configured):
    plugin: str
    """The registered scenario, which differs from `name` for a scenario file."""
    kind: str
    fingerprint: str
    classes: list[str]
    tasks: list[str]
    samples: list[int]
    notes: list[str]
    file: str | None = None
    """The scenario's file as the user gave it, if it has one. Like `data`, it is no part of the identity."""
    data: str | None = None
    """The folder that the user gave with --data."""

    @property
    def identity(self) -> list[Any]:
        return [self.name, self.plugin, self.version, self.settings, self.fingerprint]

    @property
    def board_id(self) -> str:
        return fingerprint(self.identity)[:12]


class StrategyInfo(Configured):
    code: str | None = None
    """A hash of all its code, the built-in part included. It is no part of the identity."""
    file: str | None = None
    """`file.py:Class` as the user gave it, for a strategy that is not installed."""
    precision: str
    role: str
    exemplars: int | None
    extra_passes: int

    @property
    def role_title(self) -> str:
        """What readers see of its role, which is nothing for an ordinary method."""
        return {"method": "", "floor": "trivial baseline"}.get(self.role, self.role.replace("-", " "))

    @property
    def row_version(self) -> str:
        """The version as format 2 writes it."""
        return "1" if RELEASED_VERSIONS.get(self.name) == self.version else self.version

    @property
    def identity(self) -> list[Any]:
        return [self.name, self.row_version, self.settings]


class BackboneInfo(BaseModel):
    name: str
    architecture: str
    weights: str
    """SHA-256 of the weights file, or nothing if they were random."""
    preprocessing: dict[str, Any]
    precision: str
    frozen: bool = True
    """If not, the strategy trained it and counts its parameters, and no features were extracted."""
    parameters: int = 0
    extracted_on: str | None = None
    cached: bool = False
    inner_layers: int = 0
    """How many of its blocks gave features too. The strategy's settings make this part of the identity."""
    width: int | None = None
    """The number of its usual features, if it is frozen."""

    @property
    def identity(self) -> list[Any]:
        return [self.architecture, self.weights, self.preprocessing]


def run_ids(inputs: list[Any], strategy: list[Any], seed: int) -> list[str]:
    """The id of a run and, if format 1 had another one for it, that too.

    `inputs` holds the identities of the scenario and the backbone, and `strategy` that of the strategy.
    """
    name, version, settings = strategy
    earlier = [RELEASED_VERSIONS[name]] if version == "1" and name in RELEASED_VERSIONS else []
    return [fingerprint(inputs, [name, text, settings], seed)[:16] for text in (version, *earlier)]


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
    trainable_parameters: int | None = None
    training_flops: FiniteFloat | None = None
    features_flops: FiniteFloat | None = None
    """The part of those that went into frozen features."""
    epochs: int | None = None
    """The most passes that the strategy took over a task. Formats 1 and 2 have none of these four."""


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
    selected_from: dict[str, list[Any]] | None = None
    """The grid of settings among which a sweep selected this run's."""
    finished: datetime
    noted: datetime | None = None
    """When the scenario's notes were last edited, if that was after the run."""
    scenario: ScenarioInfo
    strategy: StrategyInfo
    backbone: BackboneInfo | None
    seed: int
    metrics: list[Metric] = Field(min_length=1)
    resamples: Resamples | None = None
    """They follow from the predictions and labels, so they can be added later, and no checksum covers
    them."""
    seconds: Seconds
    resources: Resources
    environment: Environment
    predictions: str = Field(pattern="^[0-9a-f]{64}$")
    """SHA-256, and thereby the name, of the predictions file."""
    checksum: str = ""
    """Of the outcome, as it was when the run finished."""

    def expected_checksum(self) -> str:
        scores: list[Any] = [[m.task, m.name, m.label, m.value, m.support] for m in self.metrics]
        if self.format > 1:
            scores.append(sorted({f"{m.name} {m.fraction} {m.higher_is_better}" for m in self.metrics}))
        costs: list[Any] = [self.seconds.total, self.resources.parameters, self.resources.state_bytes]
        if self.format > 2:
            costs += [
                self.resources.trainable_parameters,
                self.resources.training_flops,
                self.resources.epochs,
            ]
        declared = [self.strategy.role, self.strategy.exemplars, self.strategy.extra_passes]
        return fingerprint(self.run_id, self.predictions, scores, costs, declared)

    def expected_run_id(self) -> str:
        ids = self.ids_with(self.seed)
        return ids[0] if self.strategy.version == self.strategy.row_version else ids[-1]

    @property
    def features(self) -> str:
        """The backbone as leaderboards name it. Rows with other inner layers are kept apart by this."""
        if not self.backbone:
            return "none"
        count = self.backbone.inner_layers
        return self.backbone.name + (f" + {count} inner layer{'s' * (count > 1)}" if count else "")

    @property
    def board_id(self) -> str:
        """Equal for the runs whose scores can be compared."""
        return self.scenario.board_id

    @property
    def row_id(self) -> str:
        """Equal for the runs that differ only in their seed."""
        backbone = self.backbone and self.backbone.identity
        return fingerprint(self.scenario.identity, self.strategy.identity, backbone)[:12]

    @property
    def final(self) -> dict[str, float]:
        """The metrics over all classes, after the last task."""
        return {name: metric.value for name, metric in self.final_metrics.items()}

    @property
    def final_metrics(self) -> dict[str, Metric]:
        last = len(self.scenario.tasks)
        return {m.name: m for m in self.metrics if m.task == last and m.label is None}

    def brief(self) -> "Record":
        """A copy with the final metrics alone. With many classes, it takes a hundredth of the memory."""
        metrics, resamples = list(self.final_metrics.values()) or self.metrics[-1:], self.resamples
        if resamples:
            names = {key(m.task, m.name) for m in metrics} & resamples.deviations.keys()
            resamples = resamples.model_copy(
                update={"deviations": {n: resamples.deviations[n] for n in sorted(names)}}
            )
        return self.model_copy(update={"metrics": metrics, "resamples": resamples})

    def ids_with(self, seed: int) -> list[str]:
        """The ids that the same run would have with another seed."""
        return run_ids(
            [self.scenario.identity, self.backbone and self.backbone.identity], self.strategy.identity, seed
        )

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
    board_id: str | None = None
    config: dict[str, Any] = {}
    """The strategy's settings. Formats 1 and 2 have neither these nor the board."""
