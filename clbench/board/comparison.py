"""The difference between two rows, paired by seed and by resample."""

from collections.abc import Sequence
from typing import NamedTuple

from clbench.base.errors import UserError, unknown
from clbench.board.model import Board, Key, Row
from clbench.board.statistics import Estimate
from clbench.board.summary import caption
from clbench.records.schema import Metric


class Difference(NamedTuple):
    metric: Metric
    first: float
    second: float
    paired: Estimate


def choose(boards: Sequence[Board], scenario: str, first: str, second: str) -> tuple[Board, Row, Row]:
    """A row goes by its strategy, its label or its id; a board by its scenario or its id.

    A board with the user's own rows takes precedence over those that have only submitted ones.
    """
    candidates = [board for board in boards if scenario in (board.scenario.name, board.id)]
    if not candidates:
        raise unknown("scenario with results", scenario, {board.scenario.name for board in boards})
    for name in (first, second):
        if not any(_matching(board, name) for board in candidates):
            raise unknown(
                f"row on {scenario}", name, {r.first.strategy.name for b in candidates for r in b.rows}
            )
    shared = [board for board in candidates if _matching(board, first) and _matching(board, second)]
    shared = [board for board in shared if any(row.own for row in board.rows)] or shared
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
    """Where the user's row and the submitted one disagree, only its id names the submitted one."""
    rows = [row for row in board.rows if not (row.submitted and row.remark)]
    return (
        [row for row in board.rows if name == row.id]
        or [row for row in rows if any(name == run.label for run in row.runs)]
        or [row for row in rows if name in (row.first.strategy.name, row.name)]
    )


def compared(board: Board, row: Row) -> list[Key]:
    """The metrics after the last task, with the headline first, and then the curve over the earlier tasks."""
    last = len(board.scenario.tasks)
    final = sorted(
        (key for key in row.metrics[0] if key[0] == last),
        key=lambda k: (k[1] != board.headline, k[2] is not None),
    )
    return final + [key for task in range(1, last) if (key := (task, board.curve, None)) in row.metrics[0]]


def differences(board: Board, first: Row, second: Row) -> tuple[list[int], list[Difference]]:
    """The seeds that both rows have, and the first minus the second for each metric that both have."""
    a, b = ({run.seed for run in row.runs} for row in (first, second))
    if not (seeds := sorted(a & b)):
        raise UserError(
            f"The rows have no seed in common: {sorted(a)} and {sorted(b)}. Run both with the same ones."
        )
    found = []
    for key in compared(board, first):
        x, y = first.series(key), second.series(key)
        if x and y and {*seeds} <= {*x.seeds} & {*y.seeds}:
            x, y = x.at(seeds), y.at(seeds)
            found.append(
                Difference(first.metrics[0][key], x.estimate().mean, y.estimate().mean, x.minus(y).estimate())
            )
    return seeds, found
