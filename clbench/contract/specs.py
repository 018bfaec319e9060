"""The hooks through which plugins register, and the light descriptions they return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pluggy

Kind = Literal["classification", "self-supervised"]

hookspec = pluggy.HookspecMarker("clbench")
hookimpl = pluggy.HookimplMarker("clbench")


@dataclass(frozen=True)
class Spec:
    name: str
    version: str
    """Part of the ids. Raise it when the results change for a reason that the plugin's own code does not
    show."""
    target: str
    """`module:Class`, imported only when it is used."""
    summary: str = ""
    kind: Kind = "classification"


@dataclass(frozen=True)
class StrategySpec(Spec):
    """A strategy, which runs on the scenarios of its `kind`."""

    role: Literal["method", "floor", "upper-bound"] = "method"
    """A floor is a trivial baseline. Those and upper bounds are shown for orientation, and are not ranked."""
    one_epoch_version: str | None = None
    """An earlier version that does the same when there is one epoch. Such runs stay in its rows."""
    paper: str | None = None
    """The https address of its paper, which the leaderboard links to."""


@dataclass(frozen=True)
class Reported:
    """Scores from a publication. The leaderboard shows them apart from the measured ones."""

    citation: str
    metric: str
    scores: Mapping[str, float]
    """Per cent, by method."""
    caveat: str = ""


@dataclass(frozen=True)
class Limits:
    """The rules of a one-pass competition. The leaderboard can hide the rows that break them."""

    title: str
    description: str
    exemplars: int
    parameters: float
    batch_size: int


@dataclass(frozen=True)
class ScenarioSpec(Spec):
    from_file: bool = False
    """Whether it serves the TOML files of its `kind` instead of being run by name."""
    reported: tuple[Reported, ...] = ()
    limits: Limits | None = None


@dataclass(frozen=True)
class Figure:
    """A published score, and the row of a reproduction that should match it."""

    strategy: str
    metric: str
    published: float
    """In per cent."""
    tolerance: float | None
    """The points by which the mean over the seeds may differ, or None if the two cannot be compared."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that tell the row from the strategy's others."""


@dataclass(frozen=True)
class Reproduction:
    """A published result, and the sweep that `clbench reproduce` runs for it."""

    name: str
    source: str
    data: str
    cost: str
    sweep: Mapping[str, Any]
    """The keys of a sweep file."""
    figures: Sequence[Figure]
    measured: str | None = None
    """What it gave when its authors ran it, or None if they have not."""


@hookspec
def clbench_reproductions() -> Iterable[Reproduction]:  # type: ignore[empty-body]
    """The published results that a plugin can reproduce."""


@hookspec
def clbench_scenarios() -> Iterable[ScenarioSpec]:  # type: ignore[empty-body]
    """The scenarios that a plugin offers."""


@hookspec
def clbench_strategies() -> Iterable[StrategySpec]:  # type: ignore[empty-body]
    """The strategies that a plugin offers."""
