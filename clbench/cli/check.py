"""`clbench check`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from clbench.cli import options


def check(
    strategy: Annotated[str, typer.Argument(metavar="STRATEGY")],
    settings: options.StrategySettings = None,
    device: options.Device = "auto",
) -> None:
    """Test a strategy for the faults that give wrong numbers without an error. Exits with 1 if it has one."""
    from clbench.conformance.properties import findings

    with redirect_stdout(sys.stderr):
        found = findings(strategy, options.parse_settings(settings), device)
    for name, fault in found.items():
        print(f"FAILED  {name}: {fault}" if fault else f"ok      {name}")
    if any(found.values()):
        raise typer.Exit(1)
