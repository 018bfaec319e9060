"""From a sweep's definition to its runs. Every mistake in it is found before any of them starts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbench.base.errors import UserError, unknown
from clbench.board.model import settings
from clbench.contract.strategy import Strategy
from clbench.discovery import registry
from clbench.discovery.resolve import ChosenScenario
from clbench.engine.job import Job
from clbench.records.selection import LABEL
from clbench.sweeps.definition import Group, Sweep, Values
from clbench.sweeps.orders import Order, Setting

MOST_RUNS = 10_000


@dataclass(frozen=True)
class Candidate:
    """A config's run on held-out training data, and the runs that follow if it is the best."""

    trial: Order
    orders: list[Order]
    grid: dict[str, list[Any]]


class Plan:
    def __init__(self, sweep: Sweep, wanted: Collection[str], folder: Path) -> None:
        self.sweep, self.folder = sweep, folder
        self.orders: list[Order] = []
        self.contests: list[list[Candidate]] = []
        self._scenarios: dict[tuple[str | None, bool], ChosenScenario] = {}

        known = {name: _fields(name) for group in sweep.groups for name in group.strategies}
        _check_keys(sweep, {key for fields in known.values() for key in fields})
        for group in sweep.group:
            _check_keys(group, {key for name in group.strategies for key in known[name]})
        pairs = [(group, name) for group in sweep.groups for name in group.strategies if name in wanted]
        sizes = (
            math.prod(len(v) for k, v in group.grid.items() if k in known[name]) for group, name in pairs
        )
        if (runs := sum(sizes) * len(sweep.seeds)) > MOST_RUNS:
            raise UserError(f"This sweep has {runs:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
        if any(group.select and max(map(len, group.grid.values()), default=0) < 2 for group in sweep.groups):
            raise UserError("Selection needs settings to choose from. Give a grid, as in --set gamma=0.1,10.")

        for group, name in pairs:
            configs = list(group.configs(known[name]))
            if group.select and len(configs) > 1:
                label = group.label or LABEL
                self.contests.append(
                    [
                        Candidate(
                            self._orders(group, name, config, None, selecting=True)[0],
                            self._orders(group, name, config, label),
                            {key: list(values) for key, values in group.grid.items() if key in known[name]},
                        )
                        for config in configs
                    ]
                )
            else:
                self.orders += (
                    o for config in configs for o in self._orders(group, name, config, group.label)
                )

    def _orders(
        self, group: Group, name: str, config: Values, label: str | None, selecting: bool = False
    ) -> list[Order]:
        """One for each seed. Seeds vary fastest, so that runs side by side wait for no shared first task."""
        sweep = self.sweep
        setting = Setting(sweep.scenario, sweep.data, group.preset, sweep.scenario_set, selecting)
        if (key := (group.preset, selecting)) not in self._scenarios:
            self._scenarios[key] = setting.choose()
        job = Job(self._scenarios[key], name, group.preset, config, "cpu")  # a login node has no GPU
        title = " ".join([job.spec.name, *settings(config)])
        folder = self.folder / "selection" if selecting else self.folder
        names = job.chosen.name, job.spec.name
        board_id, libraries = job.chosen.info(0).board_id, job.code.libraries | job.chosen.code.libraries
        return [
            Order(
                job.run_ids(seed),
                title,
                setting,
                name,
                config,
                seed,
                label,
                folder,
                names,
                list(job.stream.notes),
                libraries,
                job.shared_work(seed),
                board_id,
                job.training_key(seed),
                not (job.code.own or job.chosen.code.own),
            )
            for seed in dict.fromkeys(sweep.seeds)
        ]


def _fields(name: str) -> Mapping[str, object]:
    strategy, _ = registry.load(registry.installed().strategy(name), Strategy)  # type: ignore[type-abstract]
    return strategy.Config.model_fields


def _check_keys(group: Group, known: Collection[str]) -> None:
    for key in (*group.set, *group.grid):
        if key not in known:
            raise unknown("setting of these strategies", key, known)
    if both := group.set.keys() & group.grid.keys():
        raise UserError(f"{min(both)} is both a fixed setting and part of the grid. Keep one.")
