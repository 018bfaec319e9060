"""Boards and their rows. A board holds the runs that can be compared, and a row those that differ in seed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clbench.base.errors import UserError
from clbench.board.statistics import Estimate, Series, higher, rank_ranges
from clbench.records import resamples
from clbench.records.schema import Failure, Metric, Record, ScenarioInfo
from clbench.records.store import Results

LEAST_SEEDS = 3
CURVES = {"final_accuracy": "seen_accuracy", "amca": "mean_class_accuracy"}
"""The metric that is followed over the tasks, where that is not the one that ranks the board."""

Key = tuple[int, str, str | None]
"""A metric's task, name and label."""


@dataclass
class Row:
    id: str
    runs: list[Record] = field(default_factory=list)
    source: Results | None = None
    """The folder that holds its runs."""
    submitted: bool = False
    own: bool = False
    """Whether the user's results folder has it."""
    remark: str = ""
    """How it differs from the same row in the other place."""
    failures: list[Failure] = field(default_factory=list)
    display_name: str = ""
    named: bool = False
    """Whether that name is the row's own, and not its strategy's."""
    variant: str = ""
    """The settings that tell it from the board's other rows of its strategy."""
    rank: tuple[int, int] | None = None

    @property
    def first(self) -> Record:
        return self.runs[0]

    @property
    def name(self) -> str:
        return self.display_name or self.first.strategy.name

    @property
    def title(self) -> str:
        return f"{self.name} {self.variant}".rstrip()

    @property
    def labels(self) -> list[str]:
        return sorted({run.label for run in self.runs if run.label})

    @property
    def grid(self) -> Mapping[str, Sequence[Any]]:
        """The values among which its settings were selected."""
        return next((run.selected_from for run in self.runs if run.selected_from), {})

    @property
    def selected_from(self) -> str:
        return " ".join(f"{key}={','.join(map(_text, values))}" for key, values in self.grid.items())

    @property
    def failed(self) -> str:
        count = len(self.failures)
        return f"failed on {count} of {count + len(self.runs)} seeds" if count else ""

    @property
    def standing(self) -> str:
        """The rank, or why there is none."""
        if self.rank:
            return "-".join(map(str, dict.fromkeys(self.rank)))
        return self.failed or self.first.strategy.role_title or "unranked"

    @cached_property
    def metrics(self) -> list[dict[Key, Metric]]:
        """Each run's."""
        return [{(m.task, m.name, m.label): m for m in run.metrics} for run in self.runs]

    def series(self, key: Key) -> Series | None:
        """Over the seeds that have this metric."""
        found = [
            (run, own[key].value) for run, own in zip(self.runs, self.metrics, strict=True) if key in own
        ]
        if not found:
            return None
        series, name = Series(tuple(run.seed for run, _ in found), [v for _, v in found]), resamples.key(*key)
        held = [run.resamples for run, _ in found if run.resamples and name in run.resamples.deviations]
        if len(held) < len(found) or len({of.scheme for of in held}) > 1:
            return series
        deviations = np.array([resamples.decode(of.deviations[name]) for of in held])
        return series._replace(deviations=deviations, scheme=(held[0].scheme, held[0].groups))

    def estimate(self, key: Key) -> Estimate | None:
        return (series := self.series(key)) and series.estimate()

    def final(self, name: str) -> Estimate | None:
        return self.estimate((len(self.first.scenario.tasks), name, None))

    def whole(self) -> "Row":
        """This row with all the metrics of its runs."""
        runs = [self.source.get(run.run_id) if self.source else run for run in self.runs]
        if None in runs:
            raise UserError(f"A run of {self.title} was removed while it was being read. Try again.")
        return replace(self, runs=list(filter(None, runs)))

    @cached_property
    def seconds(self) -> dict[str, tuple[float, float]]:
        """The mean times of training and of preparing the inputs, by hardware. The most used comes first."""
        times = defaultdict(list)
        for run in self.runs:
            times[hardware(run)].append(run.seconds)
        return {
            kind: (fmean(s.train for s in found), fmean(s.data + s.features for s in found))
            for kind, found in sorted(times.items(), key=lambda item: -len(item[1]))
        }


@dataclass
class Board:
    id: str
    rows: list[Row]
    better: NDArray[np.bool_] = field(default_factory=lambda: np.zeros((0, 0), bool))
    """Whether one ranked row is better than another, in the order of `rows`."""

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

    @property
    def curve(self) -> str:
        return CURVES.get(self.headline, self.headline)

    def rank(self) -> None:
        """A metric that does not say whether higher is better ranks nothing, and leaves the rows by name."""
        upwards = self.headline in self.metrics and self.metrics[self.headline].higher_is_better
        self.rows.sort(key=lambda row: (row.first.strategy.name, row.id))
        if upwards is None:
            return
        key, sign = (len(self.scenario.tasks), self.headline, None), 1 if upwards else -1
        scores = {row.id: series for row in self.rows if (series := row.series(key))}
        self.rows.sort(key=lambda row: -sign * fmean(scores[row.id].values) if row.id in scores else np.inf)
        ranked = [
            row
            for row in self.rows
            if row.first.strategy.role == "method"
            and not row.failures
            and row.id in scores
            and len(scores[row.id].seeds) >= LEAST_SEEDS
        ]
        above = higher([scores[row.id] for row in ranked])
        self.better = above if upwards else above.T
        for row, rank in zip(ranked, rank_ranges(self.better), strict=True):
            row.rank = rank

    def name_variants(self) -> None:
        """Names the settings that tell a strategy's rows apart, and those that a search has chosen.

        Backbones have long names and a column of their own, so the board's usual one goes unnamed.
        """
        described = [(row, _description(row.first)) for row in self.rows]
        rows = Counter(row.first.strategy.name for row in self.rows)
        sharing = Counter(
            (row.first.strategy.name, text) for row, found in described for text in found.values()
        )
        ((usual, _),) = Counter(description.get("backbone") for _, description in described).most_common(1)
        for row, description in described:
            name = row.first.strategy.name
            differing = {
                key: text
                for key, text in description.items()
                if sharing[name, text] < rows[name] or key in row.grid
            }
            if backbone := differing.pop("backbone", None):
                differing.pop("weights", None)
                if backbone != usual:
                    differing["backbone"] = backbone
            row.variant = "" if row.named else " ".join(differing.values())


def _description(run: Record) -> dict[str, str]:
    extra = {"version": run.strategy.row_version} | (
        {"weights": run.backbone.weights[:8]} if run.backbone else {}
    )
    searched = {key: value for key, value in run.strategy.config.items() if key in (run.selected_from or ())}
    config = extra | run.strategy.settings | searched
    return dict(zip(config, settings(config), strict=True))


def settings(config: Mapping[str, Any]) -> list[str]:
    """As `--set` takes them."""
    return [f"{key}={_text(value)}" for key, value in config.items()]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def hardware(run: Record) -> str:
    """Times are comparable only where this agrees."""
    machine, backbone = run.environment, run.backbone
    name = f"{machine.threads}-thread {machine.hardware}" if machine.device == "cpu" else machine.hardware
    elsewhere = backbone and backbone.extracted_on not in (None, machine.hardware)
    return f"{name} (features on {backbone.extracted_on})" if backbone and elsewhere else name


def rows_of(records: Iterable[Record], **facts: Any) -> dict[str, Row]:
    """Of two records of one run, the later in `records` counts."""
    runs = {(record.seed, record.row_id): record for record in records}
    rows: dict[str, Row] = {}
    for (_, key), record in sorted(runs.items()):
        rows.setdefault(key, Row(key, **facts)).runs.append(record)
    return rows


def boards(rows: Iterable[Row]) -> list[Board]:
    found: dict[str, Board] = {}
    for row in rows:
        key = row.first.board_id
        found.setdefault(key, Board(key, [])).rows.append(row)
    for board in found.values():
        board.rank()
        board.name_variants()
    return sorted(found.values(), key=lambda board: (board.scenario.name, -len(board.rows), board.id))
