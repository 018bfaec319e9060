"""Boards and their rows. A board holds the runs that can be compared, and a row those that differ in seed."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from clbench.base.errors import UserError
from clbench.board.statistics import Estimate, rank_ranges
from clbench.records.index import brief_records
from clbench.records.schema import Metric, Record, ScenarioInfo
from clbench.records.store import Results

LEAST_SEEDS = 3

Key = tuple[int, str, str | None]
"""A metric's task, name and label."""


@dataclass
class Row:
    id: str
    runs: list[Record] = field(default_factory=list)
    variant: str = ""
    """The settings that tell it from the board's other rows of its strategy."""
    rank: tuple[int, int] | None = None

    @property
    def first(self) -> Record:
        return self.runs[0]

    @property
    def title(self) -> str:
        return f"{self.first.strategy.name} {self.variant}".rstrip()

    @property
    def labels(self) -> list[str]:
        return sorted({run.label for run in self.runs if run.label})

    @property
    def standing(self) -> str:
        """The rank, or why there is none."""
        if self.rank:
            return "-".join(map(str, dict.fromkeys(self.rank)))
        return (
            "unranked" if self.first.strategy.role == "method" else self.first.strategy.role.replace("-", " ")
        )

    @cached_property
    def estimates(self) -> dict[Key, Estimate]:
        values = defaultdict(list)
        for run in self.runs:
            for metric in run.metrics:
                values[metric.task, metric.name, metric.label].append(metric.value)
        return {key: Estimate.of(found) for key, found in values.items()}

    def whole(self, sources: Sequence[Results]) -> "Row":
        """This row with all the metrics of its runs. If several sources hold a run, the last one counts."""
        runs = []
        for run in self.runs:
            if not (found := next(filter(None, (s.get(run.run_id) for s in reversed(sources))), None)):
                raise UserError(f"Run {run.run_id} was removed while it was being read. Try again.")
            runs.append(found)
        return replace(self, runs=runs)

    def final(self, name: str) -> Estimate | None:
        return self.estimates.get((len(self.first.scenario.tasks), name, None))

    @cached_property
    def seconds(self) -> dict[str, float]:
        """The mean time on each kind of hardware, the most used first."""
        times = defaultdict(list)
        for run in self.runs:
            times[hardware(run)].append(run.seconds.total)
        return {kind: fmean(values) for kind, values in sorted(times.items(), key=lambda item: -len(item[1]))}

    @property
    def command(self) -> str:
        """With every setting, so that it does not depend on defaults."""
        scenario, strategy = self.first.scenario, self.first.strategy
        name = scenario.name if scenario.name == scenario.plugin else f"{scenario.name}.toml"
        words = ["clbench", "run", "--scenario", name, "--strategy", strategy.name]
        options = [
            *(("--seed", str(run.seed)) for run in self.runs),
            *(("--set", setting) for setting in settings(strategy.config)),
            *(("--scenario-set", setting) for setting in settings(scenario.config)),
        ]
        return shlex.join(words + [word for option in options for word in option])


@dataclass
class Board:
    id: str
    rows: list[Row]

    @cached_property
    def scenario(self) -> ScenarioInfo:
        """With the notes as they were last written."""
        runs = (run for row in self.rows for run in row.runs)
        return max(runs, key=lambda run: run.noted or run.finished).scenario

    @property
    def settings(self) -> list[str]:
        """Those of the scenario that are set."""
        return settings({key: value for key, value in self.scenario.settings.items() if value is not None})

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """An example of each metric, by its name."""
        return {m.name: m for row in self.rows for m in row.first.metrics}

    @cached_property
    def headline(self) -> str:
        return self.rows[0].first.headline

    def rank(self) -> None:
        """A metric that does not say whether higher is better ranks nothing, and leaves the rows by name."""
        higher = self.headline in self.metrics and self.metrics[self.headline].higher_is_better
        self.rows.sort(key=lambda row: (row.first.strategy.name, row.id))
        if higher is None:
            return
        scores = {
            row.id: score if higher else score._replace(mean=-score.mean)
            for row in self.rows
            if (score := row.final(self.headline))
        }
        self.rows.sort(key=lambda row: -scores[row.id].mean if row.id in scores else float("inf"))
        ranked = [
            row
            for row in self.rows
            if row.first.strategy.role == "method"
            and row.id in scores
            and scores[row.id].seeds >= LEAST_SEEDS
        ]
        for row, rank in zip(ranked, rank_ranges([scores[row.id] for row in ranked]), strict=True):
            row.rank = rank

    def name_variants(self) -> None:
        """Backbones have long names and a column of their own, so the board's usual one goes unnamed."""
        described = [(row, _description(row.first)) for row in self.rows]
        rows = Counter(row.first.strategy.name for row in self.rows)
        sharing = Counter(
            (row.first.strategy.name, text) for row, found in described for text in found.values()
        )
        ((usual, _),) = Counter(description.get("backbone") for _, description in described).most_common(1)
        for row, description in described:
            name = row.first.strategy.name
            differing = {key: text for key, text in description.items() if sharing[name, text] < rows[name]}
            if backbone := differing.pop("backbone", None):
                differing.pop("weights", None)
                if backbone != usual:
                    differing["backbone"] = backbone
            row.variant = " ".join(differing.values())


def _description(run: Record) -> dict[str, str]:
    extra = {"version": run.strategy.row_version} | (
        {"weights": run.backbone.weights[:8]} if run.backbone else {}
    )
    config = extra | run.strategy.settings
    return dict(zip(config, settings(config), strict=True))


def settings(config: Mapping[str, Any]) -> list[str]:
    """As `--set` takes them."""
    return [
        f"{key}={v if isinstance(v, str) else json.dumps(v, separators=(',', ':'))}"
        for key, v in config.items()
    ]


def hardware(run: Record) -> str:
    """Times are comparable only where this agrees."""
    machine, backbone = run.environment, run.backbone
    name = f"{machine.threads}-thread {machine.hardware}" if machine.device == "cpu" else machine.hardware
    elsewhere = backbone and backbone.extracted_on not in (None, machine.hardware)
    return f"{name} (features on {backbone.extracted_on})" if backbone and elsewhere else name


def bundles(folder: Path) -> list[Results]:
    """The submitted results: a folder for each board."""
    return [Results(path) for path in sorted(folder.glob("[!.]*")) if path.is_dir()]


def stored_boards(local: Results, submitted: Sequence[Results] = ()) -> list[Board]:
    """Boards whose runs hold only their final metrics, which keeps them small. `Row.whole` reads the rest."""
    return boards([*brief_records(local), *(record.brief() for bundle in submitted for record in bundle)])


def boards(records: Iterable[Record]) -> list[Board]:
    """Of two records of one run, the later in `records` counts."""
    runs = {(record.seed, record.row_id): record for record in records}
    rows: dict[str, Row] = {}
    for (_, key), record in sorted(runs.items()):
        rows.setdefault(key, Row(key)).runs.append(record)

    found: dict[str, Board] = {}
    for row in rows.values():
        key = row.first.board_id
        found.setdefault(key, Board(key, [])).rows.append(row)
    for board in found.values():
        board.rank()
        board.name_variants()
    return sorted(found.values(), key=lambda board: (board.scenario.name, -len(board.rows), board.id))
