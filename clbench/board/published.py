"""Finds the published figures that belong to a board, and the rows that stand beside each."""

from collections.abc import Mapping
from typing import Any

from clbench.base.settings import neutral_values
from clbench.board.model import Board, settings
from clbench.contract.specs import Figure, Reproduction
from clbench.discovery import registry
from clbench.protocols.cuts import ClassificationConfig


def figures(board: Board) -> list[dict[str, Any]]:
    """For each entry of `clbench reproduce` that runs this scenario with the board's settings."""
    return [
        {
            "name": entry.name,
            "source": entry.source,
            "measured": entry.measured,
            "figures": [_figure(board, entry, figure) for figure in entry.figures],
        }
        for entry in registry.installed().reproductions.values()
        if entry.sweep.get("scenario") == board.scenario.plugin and _same_protocol(board, entry)
    ]


def _same_protocol(board: Board, entry: Reproduction) -> bool:
    """A setting of the protocol that the entry leaves out must be neutral. A scenario's own default for
    `tasks` is not looked up, because its code takes seconds to import."""
    defaults = neutral_values(ClassificationConfig)
    return _has({**defaults, **board.scenario.config}, {**defaults, **entry.sweep.get("scenario_set", {})})


def _figure(board: Board, entry: Reproduction, figure: Figure) -> dict[str, Any]:
    group: Mapping[str, Any] = next(
        (group for group in entry.sweep.get("group", ()) if figure.strategy in group["strategies"]), {}
    )
    wanted = {**entry.sweep.get("set", {}), **group.get("set", {}), **figure.settings}
    preset = group.get("preset") or entry.sweep.get("preset")
    return {
        "strategy": " ".join(
            [figure.strategy, *([f"--preset {preset}"] if preset else []), *settings(wanted)]
        ),
        "metric": figure.metric,
        "published": figure.published,
        "rows": [
            row.id
            for row in board.rows
            if row.first.strategy.name == figure.strategy and _has(row.first.strategy.config, wanted)
        ],
    }


def _has(config: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(config.get(key) == value for key, value in wanted.items())
