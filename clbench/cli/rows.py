"""`clbench rows`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clbench.base.errors import UserError, unknown
from clbench.base.formatting import print_table
from clbench.cli import options

if TYPE_CHECKING:
    from clbench.board.model import Row

app = typer.Typer(help="List, hide, delete or name the rows of leaderboards.", no_args_is_help=True)
RowIds = Annotated[
    list[str], typer.Argument(metavar="ROW...", help="The ids that `clbench rows list` shows.")
]


@app.command("list")
def listed(results: options.ResultsFolder = None, submitted: options.SubmittedFolder = None) -> None:
    """List the rows with their ids."""
    from clbench.board.display import Display
    from clbench.board.summary import described

    hidden = Display.of(options.open_results(results)).hidden
    print_table(
        ["Row", "Scenario", "Strategy", "Seeds", ""],
        (
            [
                row.id,
                row.first.scenario.name,
                described(row),
                len(row.runs),
                ", ".join(
                    filter(None, ["submitted" * row.submitted, "hidden" * (row.id in hidden), row.failed])
                ),
            ]
            for row in _rows(results, submitted).values()
        ),
    )


@app.command()
def hide(
    rows: RowIds, results: options.ResultsFolder = None, submitted: options.SubmittedFolder = None
) -> None:
    """Leave rows out of the site, the tables for papers and submissions. Their runs stay."""
    from clbench.board.display import editing

    _chosen(rows, _rows(results, submitted))
    with editing(options.open_results(results)) as display:
        display.hidden = sorted({*display.hidden, *rows})


@app.command()
def show(rows: RowIds, results: options.ResultsFolder = None) -> None:
    """Show hidden rows again."""
    from clbench.board.display import editing

    with editing(options.open_results(results)) as display:
        if stray := set(rows) - set(display.hidden):
            raise unknown("hidden row", min(stray), display.hidden)
        display.hidden = sorted(set(display.hidden) - set(rows))


@app.command()
def name(
    which: Annotated[str, typer.Argument(metavar="STRATEGY|ROW")],
    text: Annotated[str, typer.Argument(metavar="NAME", help="An empty name restores the usual one.")],
    results: options.ResultsFolder = None,
    submitted: options.SubmittedFolder = None,
) -> None:
    """Give a strategy, or one row, a name for the site and the tables for papers."""
    from clbench.board.display import editing

    rows = _rows(results, submitted)
    if which not in rows and which not in (strategies := {row.first.strategy.name for row in rows.values()}):
        raise unknown("strategy with results, or row id,", which, strategies)
    with editing(options.open_results(results)) as display:
        display.names = {key: value for key, value in (display.names | {which: text}).items() if value}


@app.command()
def delete(
    rows: RowIds,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm that their runs are to be deleted.")] = False,
    results: options.ResultsFolder = None,
) -> None:
    """Delete the runs, models and failures of rows from the results folder."""
    from clbench.board.sources import local_rows
    from clbench.records import index

    chosen = _chosen(rows, local_rows(stored := options.open_results(results)))
    runs = [run for row in chosen for run in row.runs]
    if not yes:
        titles = ", ".join(f"{row.title} on {row.first.scenario.name}" for row in chosen)
        raise UserError(
            f"This would delete {len(runs)} runs for good: {titles}. Add --yes, or hide the rows instead."
        )
    for row in chosen:
        for run_id in (
            *(f.run_id for f in row.failures),
            *(i for run in row.runs for i in run.ids_with(run.seed)),
        ):
            stored.delete(run_id)
    index.refresh(stored)
    print(f"Deleted {len(runs)} runs.")


def _rows(results: Path | None, submitted: Path | None) -> "dict[str, Row]":
    from clbench.board.sources import bundles, stored_boards

    boards = stored_boards(options.open_results(results), bundles(submitted), with_hidden=True)
    return {row.id: row for board in boards for row in board.rows}


def _chosen(ids: list[str], rows: "dict[str, Row]") -> "list[Row]":
    if stray := [name for name in ids if name not in rows]:
        raise UserError(f"There is no row {stray[0]!r} here. `clbench rows list` shows the ids.")
    return [rows[name] for name in dict.fromkeys(ids)]
