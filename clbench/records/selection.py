"""Marks the runs that a sweep selected, and unmarks those that an earlier search of the same kind did."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from clbench.records.schema import Record
from clbench.records.store import Results

LABEL = "selected"

Grid = dict[str, list[Any]]


def edges(grid: Grid, config: Mapping[str, Any]) -> list[str]:
    """The numeric settings whose selected value is the least or the greatest of three or more.

    Zero turns a penalty off, so nothing lies beyond it.
    """
    found = []
    for key, values in grid.items():
        with suppress(TypeError, ValueError):  # flags give their numbers as text
            numbers = sorted(map(float, values))
            if len(numbers) > 2 and config[key] and config[key] in (numbers[0], numbers[-1]):
                found.append(key)
    return found


def mark_selected(
    results: Results, runs: Iterable[Record], winners: Sequence[tuple[Record, Grid]]
) -> dict[str, Record]:
    """`runs` are all those of `results`. Returns the records that it amended, by their ids."""
    rows, amended = {run.row_id: (run, grid) for run, grid in winners}, {}
    for run in runs:
        labels = (run.label or "").split(", ")
        if run.row_id in rows:
            record = results.amend(run.run_id, selected_from=rows[run.row_id][1])
        elif (run.selected_from or LABEL in labels) and any(_same_search(run, *won) for won in rows.values()):
            label = ", ".join(text for text in labels if text != LABEL) or None
            record = results.amend(run.run_id, selected_from=None, label=label)
        else:
            continue
        if record:
            amended[run.run_id] = record.brief()
    return amended


def _same_search(earlier: Record, winner: Record, grid: Grid) -> bool:
    """Whether the two differ only in settings that one of the searches tried."""
    tried, ours, theirs = {*grid, *(earlier.selected_from or ())}, winner.strategy, earlier.strategy
    return (earlier.board_id, theirs.name, theirs.row_version) == (
        winner.board_id,
        ours.name,
        ours.row_version,
    ) and all(
        theirs.settings.get(key) == ours.settings.get(key)
        for key in {*ours.settings, *theirs.settings} - tried
    )
