"""Finds the installed scenarios and strategies."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import TypeVar

import pluggy

from clbench import specs
from clbench.errors import UserError, unknown
from clbench.specs import ScenarioSpec, Spec, StrategySpec

S = TypeVar("S", bound=Spec)
T = TypeVar("T")


class Registry:
    def __init__(self) -> None:
        self.scenarios: dict[str, ScenarioSpec] = {}
        self.strategies: dict[str, StrategySpec] = {}
        self.problems: list[str] = []

    def add(self, point: EntryPoint) -> None:
        """Load one plugin, in a manager of its own so that a broken one stops no other."""
        try:
            manager = pluggy.PluginManager("clbench")
            manager.add_hookspecs(specs)
            manager.register(point.load())
            manager.check_pending()
            for offer in manager.hook.clbench_scenarios():
                for spec in offer:
                    self._enter(self.scenarios, spec, point)
            for offer in manager.hook.clbench_strategies():
                for spec in offer:
                    self._enter(self.strategies, spec, point)
        except Exception as error:
            self.problems.append(f"Plugin {point.name!r} failed to load: {type(error).__name__}: {error}")

    def _enter(self, table: dict[str, S], spec: S, point: EntryPoint) -> None:
        if (first := table.setdefault(spec.name, spec)) is not spec:
            self.problems.append(
                f"Plugin {point.name!r} offers {spec.name!r}, which already means {first.target}. "
                "Give it another name."
            )

    def scenario(self, name: str) -> ScenarioSpec:
        return self._find("scenario", name, {n: s for n, s in self.scenarios.items() if not s.from_file})

    def file_scenario(self, kind: str) -> ScenarioSpec:
        return self._find("kind", kind, {s.kind: s for s in self.scenarios.values() if s.from_file})

    def strategy(self, name: str) -> StrategySpec:
        return self._find("strategy", name, self.strategies)

    def _find(self, what: str, name: str, table: dict[str, S]) -> S:
        if name not in table:
            raise UserError("\n".join([str(unknown(what, name, table)), *self.problems]))
        return table[name]


@cache
def installed() -> Registry:
    registry = Registry()
    # Built-ins go first, so that no plugin can stand in for one of them.
    for point in sorted(
        entry_points(group="clbench"), key=lambda p: (not p.dist or p.dist.name != "clbench", p.name)
    ):
        registry.add(point)
    return registry


def load(spec: Spec, base: type[T]) -> type[T]:
    """The class that `spec` points at."""
    try:
        target = resolve_name(spec.target)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Cannot import {spec.target} for {spec.name!r}: {error}. Install what its plugin needs."
        ) from error
    if not (isinstance(target, type) and issubclass(target, base)):
        raise UserError(f"{spec.target} must be a subclass of clbench.{base.__name__}.")
    return target
