"""Options that several commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clbench.errors import UserError

if TYPE_CHECKING:
    from clbench.results import Results

Data = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="The folder that holds the data set.")
]
Preset = Annotated[str | None, typer.Option("--preset", metavar="NAME", help="A named group of settings.")]
StrategySettings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the strategy.")
]
Device = Annotated[str, typer.Option("--device", metavar="auto|cpu|cuda[:N]|mps", help="auto prefers CUDA.")]
ScenarioSettings = Annotated[
    list[str] | None, typer.Option("--scenario-set", metavar="KEY=VALUE", help="A setting of the scenario.")
]
ResultsFolder = Annotated[
    Path | None,
    typer.Option(
        "--results", metavar="DIR", help="The results folder; else CLBENCH_RESULTS, else ./results."
    ),
]


def open_results(folder: Path | None) -> "Results":
    from clbench.results import Results
    from clbench.storage import results_dir

    return Results(results_dir(folder))


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Values stay text, for the config to interpret, except JSON lists, objects and null."""
    settings: dict[str, Any] = {}
    for pair in pairs or []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise UserError(f"The setting {pair!r} has no value. Write it as KEY=VALUE.")
        if key in settings:
            raise UserError(f"The setting {key} is given twice. Keep one value.")
        try:
            settings[key] = json.loads(value) if value.startswith(("[", "{")) or value == "null" else value
        except ValueError as error:
            raise UserError(f"The value of {key} is not valid JSON: {error}. Correct it.") from error
    return settings
