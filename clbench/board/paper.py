"""A paper's table: methods by data sets, with the mean and the standard deviation over the seeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from clbench.base.errors import UserError, unknown
from clbench.base.formatting import Bold, title
from clbench.board.model import Board, Row
from clbench.board.statistics import TIE, Estimate
from clbench.board.summary import board_titles, caption


class Method(NamedTuple):
    name: str
    backbone: str
    """Empty if all the chosen rows have the same one."""


class Column(NamedTuple):
    title: str
    board: Board
    rows: dict[Method, Row]


def choose(
    boards: Sequence[Board], scenarios: Sequence[str], names: Sequence[str], label: str | None
) -> list[Column]:
    """The user's own rows take precedence over submitted ones. No row is ever chosen by its score."""
    for name in scenarios:
        if not any(name in (board.scenario.name, board.id) for board in boards):
            raise unknown("scenario with results", name, {board.scenario.name for board in boards})
    if scenarios:
        named = (b for name in scenarios for b in boards if name in (b.scenario.name, b.id))
        boards = list({board.id: board for board in named}.values())
    if any(row.own for board in boards for row in board.rows):
        kept = {board.scenario.name for board in boards if any(row.own for row in board.rows)}
        boards = [
            board
            for board in boards
            if any(row.own for row in board.rows)
            or board.id in scenarios
            or (board.scenario.name in scenarios and board.scenario.name not in kept)
        ]
    if not (everything := [row for board in boards for row in board.rows]):
        raise UserError("There are no finished runs. Run some, or name another folder with --results.")
    for name in names:
        if not any(_is_called(row, name) for row in everything):
            raise unknown("strategy with results", name, {row.first.strategy.name for row in everything})
    if label and not any(label in _labels(row) for row in everything):
        raise unknown("label", label, {text for row in everything for text in _labels(row)})
    chosen = [(board, rows) for board in boards if (rows := list(_rows(board, names, label)))]
    methods = _methods([rows for _, rows in chosen])
    titles = board_titles([board for board, _ in chosen])
    columns = []
    for text, (board, rows) in zip(titles, chosen, strict=True):
        columns.append(Column(text, board, own := {methods[row.id]: row for row in rows}))
        if len(own) < len(rows):
            raise UserError(f"Two rows of {text} have one name. Rename one with `clbench rows name`.")
    return columns


def _labels(row: Row) -> set[str]:
    """A sweep joins the labels of a run that several of its groups have, as in "default, selected"."""
    return {part for label in row.labels for part in (label, *label.split(", "))}


def _is_called(row: Row, name: str) -> bool:
    return name in (row.id, row.name, row.first.strategy.name)


def _rows(board: Board, names: Sequence[str], label: str | None) -> Iterator[Row]:
    groups = [[row for row in board.rows if _is_called(row, name)] for name in names] or [board.rows]
    by_strategy: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for rows in groups:
        for row in [row for row in rows if row.own] or rows:
            by_strategy[row.first.strategy.name, row.first.features][row.id] = row
    for own in by_strategy.values():
        yield from [row for row in own.values() if label in _labels(row)] or own.values()


def _methods(boards: Sequence[Sequence[Row]]) -> dict[str, Method]:
    """A strategy with one row on each board takes one line, even if its settings differ between the boards.

    Otherwise its lines are told apart by their settings.
    """
    mixed = any(len({row.first.features for row in rows if row.first.backbone}) > 1 for rows in boards)
    groups = defaultdict(list)
    for row in (row for rows in boards for row in rows):
        groups[Method(row.name, row.first.features if mixed else "")].append(replace(row, variant=""))
    methods: dict[str, Method] = {}
    for method, rows in groups.items():
        if len({row.first.board_id for row in rows}) < len(rows):
            Board("", rows).name_variants()
        methods |= {row.id: method._replace(name=row.title) for row in rows}
    return methods


def lines(columns: Sequence[Column]) -> list[Method]:
    """In the order of their first appearance, with each backbone's together."""
    methods = list(dict.fromkeys(method for column in columns for method in column.rows))
    backbones = [method.backbone for method in methods]
    return sorted(methods, key=lambda method: backbones.index(method.backbone))


def scores(columns: Sequence[Column], metrics: Sequence[str]) -> list[tuple[Column, str]]:
    """The table's columns. Without `metrics`, each board has the one that ranks it."""
    known = {name for column in columns for row in column.rows.values() for name in row.first.final}
    if stray := set(metrics) - known:
        raise unknown("metric", min(stray), known)
    return [
        (column, name)
        for column in columns
        for name in metrics or [column.board.headline]
        if name in column.board.metrics
    ]


def table(
    columns: Sequence[Column], metrics: Sequence[str], digits: int
) -> tuple[list[str], list[list[str]]]:
    methods, shown = lines(columns), scores(columns, metrics)
    front = 2 if methods[0].backbone else 1
    cells = [_cells(column, name, digits) for column, name in shown]
    header = ["Method", "Backbone"][:front] + [f"{column.title}: {title(name)}" for column, name in shown]
    return header, [[*method[:front], *(own.get(method, "-") for own in cells)] for method in methods]


def _cells(column: Column, name: str, digits: int) -> dict[Method, str]:
    """The best of each backbone is bold, unless it is a trivial baseline or upper bound, or has failed."""
    metric = column.board.metrics[name]
    found = {method: estimate for method, row in column.rows.items() if (estimate := row.final(name))}
    scale, places = (100, digits) if metric.fraction else (1, digits + 2)
    competing = {
        method: estimate.mean if metric.higher_is_better else -estimate.mean
        for method, estimate in found.items()
        if metric.higher_is_better is not None
        and column.rows[method].first.strategy.role == "method"
        and not column.rows[method].failures
    }
    cells = {}
    for method, estimate in found.items():
        numbers = (value for value in (estimate.mean, estimate.deviation) if value is not None)
        text = " ± ".join(f"{scale * value:.{places}f}" for value in numbers)
        rivals = [value for other, value in competing.items() if other.backbone == method.backbone]
        if failed := column.rows[method].failed:
            text += f" ({failed})"
        cells[method] = Bold(text) if method in competing and competing[method] >= max(rivals) - TIE else text
    return cells


def numbers(columns: Sequence[Column], metrics: Sequence[str]) -> tuple[list[str], list[list[object]]]:
    """The same table for a spreadsheet, with each number in a cell of its own and shares as fractions."""
    methods, shown = lines(columns), scores(columns, metrics)
    parts = ("mean", "standard deviation", "seeds", "failed seeds")

    def cells(row: Row | None, name: str) -> list[object]:
        estimate: Estimate | None = row.final(name) if row else None
        return [*estimate[:3], len(row.failures)] if row and estimate else [None] * len(parts)

    header = [f"{column.title}: {name}, {part}" for column, name in shown for part in parts]
    return ["method", "backbone", *header], [
        [*method, *(cell for column, name in shown for cell in cells(column.rows.get(method), name))]
        for method in methods
    ]


def remarks(columns: Sequence[Column]) -> list[str]:
    """What a caption needs."""
    seeds = sorted({len(row.runs) for column in columns for row in column.rows.values()})
    counted = f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else str(seeds[0])
    return [
        f"Mean and standard deviation over the seeds, of which a row has {counted}.",
        *(caption(column.board) for column in columns),
    ]
