"""`clbench compare`, `leaderboard`, `submit` and `verify`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from clbench.base.formatting import print_table, score, title
from clbench.cli import options

SUBMITTED = Path("leaderboards")
Submitted = Annotated[Path, typer.Option("--leaderboards", metavar="DIR", help="The submitted results.")]
RowName = Annotated[str, typer.Argument(help="A strategy, a label or a row id.")]


def compare(
    first: RowName,
    second: RowName,
    scenario: Annotated[str, typer.Option(metavar="NAME|FILE.toml", help="Or a board id.")],
    results: options.ResultsFolder = None,
    submitted: Submitted = SUBMITTED,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per metric.")] = False,
) -> None:
    """The paired difference FIRST - SECOND over their common seeds, overall and for each class."""
    from clbench.board import comparison, model
    from clbench.board.summary import caption, shown
    from clbench.discovery.resolve import scenario_name

    stored = (options.open_results(results), *model.bundles(submitted))
    boards = model.stored_boards(stored[0], stored[1:])
    board, a, b = comparison.choose(boards, scenario_name(scenario), first, second)
    seeds, differences = comparison.differences(a.whole(stored), b.whole(stored))
    differences.sort(key=lambda d: (d.name != board.headline, d.label is not None))
    if as_json:
        for d in differences:
            facts = {"metric": d.name, "label": d.label, "first": d.first, "second": d.second, "seeds": seeds}
            print(
                json.dumps(
                    facts | {"difference": d.paired.mean, "margin": d.paired.margin, "p": d.paired.p_value}
                )
            )
        return
    print(f"{caption(board)}\nAfter the last task, over the seeds {', '.join(map(str, seeds))}\n")
    print_table(
        ["", a.title, b.title, "difference ± 95%", "p", "samples"],
        (
            [
                title(d.name, d.label),
                score(d.first, d.fraction),
                score(d.second, d.fraction),
                shown(d.paired, d.fraction),
                None if d.paired.p_value is None else f"{d.paired.p_value:.3f}",
                d.support,
            ]
            for d in differences
        ),
    )
    if len(seeds) == 1:
        print("\nOne seed gives no interval. Run both with --seed 0 --seed 1 --seed 2.")


def leaderboard(
    site: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the site.")] = Path("site"),
    results: options.ResultsFolder = None,
    submitted: Submitted = SUBMITTED,
) -> None:
    """Render local and submitted results as a static site."""
    from clbench.board.site import render

    boards = render(options.open_results(results), submitted, site)
    rows = sum(len(board.rows) for board in boards)
    print(f"Boards: {len(boards)}, rows: {rows:,}. Open {site / 'index.html'}")


def submit(
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME|FILE.toml", help="Only this scenario.")
    ] = None,
    strategy: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these strategies.")] = None,
    results: options.ResultsFolder = None,
    submitted: Submitted = SUBMITTED,
) -> None:
    """Copy finished rows into the submitted results, for a pull request."""
    from clbench.board import submission
    from clbench.discovery.resolve import scenario_name

    name = scenario_name(scenario) if scenario else None
    rows = submission.submit(options.open_results(results), submitted, name, strategy or [])
    print_table(
        ["Strategy", "Seeds", "Folder"],
        ([row.title, len(row.runs), submitted / submission.bundle_name(row.first)] for row in rows),
    )
    print(f"\nRun `clbench verify`, then commit {submitted} and open a pull request.")


def verify(
    submitted: Annotated[Path, typer.Argument(metavar="[DIR]", help="The submitted results.")] = SUBMITTED,
    data: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="A data set to rescore on.")] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="FILE.toml", help="A scenario to rescore on.")
    ] = None,
) -> None:
    """Check submitted results, and rescore them where their data is at hand. Exits with 1 on a fault."""
    from clbench.board import verification

    verdicts = list(verification.verify(submitted, data or [], scenario or []))
    print_table(
        ["Board", "Runs", "Rescored", ""], ([v.bundle, v.runs, v.rescored, v.outcome] for v in verdicts)
    )
    if faults := [[verdict.bundle, fault] for verdict in verdicts for fault in verdict.faults]:
        print()
        print_table(["Board", "Fault"], faults)
        raise typer.Exit(1)
