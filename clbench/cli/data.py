"""`clbench data`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from clbench.base.errors import UserError
from clbench.base.formatting import print_csv, print_table, task_titles
from clbench.cli import options
from clbench.compute.allocator import reuse_memory

if TYPE_CHECKING:
    from pathlib import Path

    from clbench.contract.scenario import Scenario

app = typer.Typer(help="Download, check and list a scenario's data.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="SCENARIO", help="A scenario's name or TOML file.")]


def _scenario(name: str, data: "Path | None", settings: list[str] | None) -> "Scenario":
    from clbench.discovery.resolve import choose_scenario

    return choose_scenario(name, data, settings=options.parse_settings(settings)).scenario


def offer_downloads(scenario: "Scenario", agreed: bool) -> None:
    from clbench.data.download import fetch_all

    downloads = scenario.downloads()
    if not downloads:
        print("There is nothing to download.", file=sys.stderr)
        return
    lines = [f"{download.about}\n  from {download.url}\n  to   {download.path}" for download in downloads]
    print(scenario.licence, "", *lines, sep="\n", file=sys.stderr)
    if not agreed:
        print("\nAccept these terms and download? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError(
                "Nothing was downloaded. To accept the terms, answer y or use `data fetch --yes`."
            )
    fetch_all(downloads)


@app.command()
def fetch(
    name: Name,
    data: options.Data = None,
    settings: options.ScenarioSettings = None,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the licence without being asked.")] = False,
) -> None:
    """Show the licence, ask, and download what is missing."""
    scenario = _scenario(name, data, settings)
    offer_downloads(scenario, yes)
    if inventory := scenario.inventory():  # some of it may have to be got by hand
        print(*inventory, sep="\n")
        return
    stream = scenario.cut_into_tasks(scenario.stream(), 0)
    print(f"Ready: {len(stream.ids):,} samples in {len(stream.tasks)} tasks.", *stream.notes, sep="\n")


@app.command()
def check(name: Name, data: options.Data = None, settings: options.ScenarioSettings = None) -> None:
    """Decode every sample, and count them by task and class."""
    scenario = _scenario(name, data, settings)
    for line in scenario.inventory():
        print(line)
    stream = scenario.cut_into_tasks(listed := scenario.stream(), 0)
    reuse_memory()
    stream.inputs.load()
    titles, parts = (
        [*task_titles(stream.tasks), *stream.held_out],
        [*stream.tasks.values(), *stream.held_out.values()],
    )
    counts = [Counter(label for row in rows for label in stream.label_names(row)) for rows in parts]
    by_class = [[label, *(count[label] if count else None for count in counts)] for label in stream.classes]
    print_table(["", *titles], [*by_class, ["all", *map(len, parts)]])
    print(
        f"\nTasks: {', '.join(stream.tasks)}", f"Fingerprint: {listed.fingerprint}", *stream.notes, sep="\n"
    )


@app.command()
def samples(
    name: Name,
    data: options.Data = None,
    settings: options.ScenarioSettings = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed that orders the samples and classes.")] = 0,
) -> None:
    """Print the stream as CSV: one epoch of training rows in order, then the rows that are scored."""
    scenario = _scenario(name, data, settings)
    stream = scenario.cut_into_tasks(scenario.stream(), seed)
    parts = [
        ("train", str(task + 1), scenario.config.order(rows, seed, task, 0))
        for task, rows in enumerate(stream.tasks.values())
    ]
    parts += [(split, "", rows) for split, rows in stream.held_out.items()]
    print_csv(
        ["split", "task", "id", "label"],
        (
            [split, task, stream.ids[row], "|".join(stream.label_names(row))]
            for split, task, rows in parts
            for row in rows
        ),
    )
