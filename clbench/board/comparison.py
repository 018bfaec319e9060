"""The difference between two rows, seed by seed."""

from collections.abc import Sequence
from typing import NamedTuple

from clbench.base.errors import UserError, unknown
from clbench.board.model import Board, Row
from clbench.board.statistics import Estimate
from clbench.board.summary import caption
from clbench.records.schema import Metric, Record


class Difference(NamedTuple):
    name: str
    label: str | None
    fraction: bool
    support: int | None
    first: float
    second: float
    paired: Estimate


def choose(boards: Sequence[Board], scenario: str, first: str, second: str) -> tuple[Board, Row, Row]:
    """A row goes by its strategy, its label or its id; a board by its scenario or its id."""
    candidates = [board for board in boards if scenario in (board.scenario.name, board.id)]
    if not candidates:
        raise unknown("scenario with results", scenario, {board.scenario.name for board in boards})
    for name in (first, second):
        if not any(_matching(board, name) for board in candidates):
            raise unknown(
                f"row on {scenario}", name, {r.first.strategy.name for b in candidates for r in b.rows}
            )
    shared = [board for board in candidates if _matching(board, first) and _matching(board, second)]
    if len(shared) != 1:
        remedy = (
            "Give one of these ids as --scenario" if shared else "Run both with the same data and settings"
        )
        lines = (f"  {board.id}  {caption(board)}" for board in shared or candidates)
        raise UserError("\n".join([f"{first} and {second} share {len(shared)} boards. {remedy}:", *lines]))
    rows = []
    for name in (first, second):
        if len(matches := _matching(shared[0], name)) > 1:
            lines = (f"  {row.id}  {row.title}" for row in matches)
            raise UserError(
                "\n".join([f"{name} has {len(matches)} rows. Give one of these ids instead:", *lines])
            )
        rows += matches
    return shared[0], rows[0], rows[1]


def _matching(board: Board, name: str) -> list[Row]:
    exact = [row for row in board.rows if name == row.id or any(name == run.label for run in row.runs)]
    return exact or [row for row in board.rows if row.first.strategy.name == name]


def differences(first: Row, second: Row) -> tuple[list[int], list[Difference]]:
    """The seeds that both have, and first less second for each metric after the last task."""
    a, b = ({run.seed: _last(run) for run in row.runs} for row in (first, second))
    if not (seeds := sorted(set(a) & set(b))):
        raise UserError(
            f"The rows have no seed in common: {sorted(a)} and {sorted(b)}. Run both with the same ones."
        )
    found = []
    for key, metric in a[seeds[0]].items():
        if all(key in side[seed] for side in (a, b) for seed in seeds):
            x, y = ([side[seed][key].value for seed in seeds] for side in (a, b))
            paired = Estimate.of([p - q for p, q in zip(x, y, strict=True)])
            means = Estimate.of(x).mean, Estimate.of(y).mean
            found.append(Difference(*key, metric.fraction, metric.support, *means, paired))
    return seeds, found


def _last(run: Record) -> dict[tuple[str, str | None], Metric]:
    return {(m.name, m.label): m for m in run.metrics if m.task == len(run.scenario.tasks)}
