"""The two hooks through which plugins register, and the light descriptions they return."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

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
    """Results mark floors and upper bounds, which are there for orientation."""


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


@hookspec
def clbench_scenarios() -> Iterable[ScenarioSpec]:  # type: ignore[empty-body]
    """The scenarios that a plugin offers."""


@hookspec
def clbench_strategies() -> Iterable[StrategySpec]:  # type: ignore[empty-body]
    """The strategies that a plugin offers."""
