"""Writes the static site: a page, its data, and the scripts that draw it."""

import json
from collections.abc import Sequence, Set
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any

from clbench.base.errors import UserError
from clbench.base.files import atomic, locked
from clbench.base.formatting import title
from clbench.board.model import Board, Row, bundles, hardware, settings, stored_boards
from clbench.board.statistics import Estimate
from clbench.board.verification import rescored_mark
from clbench.contract.specs import Limits
from clbench.discovery import registry
from clbench.records.schema import Record
from clbench.records.store import Results

STATIC = files("clbench.board") / "static"
SIGNATURE = b'<meta name="generator" content="clbench">'
# For the metric that ranks a board: the one that is plotted over the tasks, and those shown beside it.
COMPANIONS = {
    "final_accuracy": ("seen_accuracy", ["average_accuracy", "anytime_accuracy", "forgetting"]),
    "amca": ("mean_class_accuracy", ["mean_class_accuracy", "anytime_accuracy"]),
    "micro_map": ("micro_map", ["macro_map", "reconstruction_forgetting"]),
}


def render(local: Results, submitted: Path, site: Path) -> list[Board]:
    page = site / "index.html"
    if site.is_dir() and any(site.glob("[!.]*")) and not (page.is_file() and SIGNATURE in page.read_bytes()):
        raise UserError(
            f"{site} holds other files, which could be overwritten. Choose an empty folder with --site."
        )
    sources = [local, *bundles(submitted)]
    found = stored_boards(local, sources[1:])
    public = {
        run_id
        for bundle in sources[1:]
        for run_id in bundle.ids()
        if bundle.path(run_id) not in bundle.ignored
    }
    limits = [spec.limits for spec in registry.installed().scenarios.values() if spec.limits]
    content = {
        "boards": [_board(board, sources, public, limits) for board in found],
        "limits": [[rules.title, rules.description] for rules in limits],
        "published": [
            {"name": spec.name, "summary": spec.summary, "reported": list(map(asdict, spec.reported))}
            for spec in registry.installed().scenarios.values()
            if not spec.from_file
        ],
        "failures": [failure.model_dump() for failure in local.failures()],
        "ignored": [[path.name, why] for results in sources for path, why in results.ignored.items()],
    }
    # The page goes first: it marks the folder as ours, should this be interrupted.
    assets = sorted(
        [*STATIC.iterdir(), files("plotly") / "package_data" / "plotly.min.js"],
        key=lambda a: a.name != page.name,
    )
    with locked(site / "site"):
        for asset in assets:
            with atomic(site / asset.name) as part:
                part.write_bytes(asset.read_bytes())
        with atomic(site / "data.js") as part:
            text = json.dumps(json.dumps(content, separators=(",", ":"), allow_nan=False))
            part.write_text(f"const DATA = JSON.parse({text});\n")
    return found


def _board(
    board: Board, sources: Sequence[Results], public: Set[str], limits: Sequence[Limits]
) -> dict[str, Any]:
    scenario, examples = board.scenario, board.rows[0].whole(sources).first.metrics
    curve, beside = COMPANIONS.get(board.headline, (board.headline, []))
    by_class = next((m.name for m in examples if m.label is not None), None)
    support = {m.label: m.support for m in examples if m.name == by_class and m.label is not None}
    return {
        "id": board.id,
        "name": scenario.name,
        "plugin": scenario.plugin,
        "version": scenario.version,
        "settings": board.settings,
        "fingerprint": scenario.fingerprint[:12],
        "tasks": scenario.tasks,
        "samples": sum(scenario.samples),
        "notes": scenario.notes,
        "metrics": {
            m.name: {"title": title(m.name), "fraction": m.fraction, "higher": m.higher_is_better}
            for m in (*examples, *board.metrics.values())
        },
        "columns": [name for name in (board.headline, *beside) if name in board.metrics],
        "curve": curve,
        "byClass": by_class,
        "support": list(support.items()),
        "rows": [
            _row(board, row.whole(sources), curve, by_class, list(support), public)
            | {"within": [_keeps_to(row.first, rules) for rules in limits]}
            for row in board.rows
        ],
    }


def _pair(estimate: Estimate | None) -> list[float | None] | None:
    return (
        [None if v is None else round(v, 7) for v in (estimate.mean, estimate.margin)] if estimate else None
    )


def _row(
    board: Board, row: Row, curve: str, by_class: str | None, classes: Sequence[str], public: Set[str]
) -> dict[str, Any]:
    run, tasks = row.first, range(1, len(board.scenario.tasks) + 1)
    strategy, parameters = run.strategy, run.resources.parameters
    cells = ([row.estimates.get((task, by_class or "", label)) for task in tasks] for label in classes)
    return {
        "id": row.id,
        "strategy": strategy.name,
        "version": strategy.row_version,
        "variant": row.variant,
        "labels": row.labels,
        "role": strategy.role,
        "standing": row.standing,
        "rank": row.rank,
        "final": {name: _pair(row.final(name)) for name in run.final},
        "curve": [_pair(row.estimates.get((task, curve, None))) for task in tasks],
        "heat": [[cell and round(cell.mean, 4) for cell in line] for line in cells],
        "seconds": list(row.seconds.items()),
        "bytes": fmean(run.resources.state_bytes for run in row.runs),
        "parameters": parameters,
        "backbone": run.backbone.name if run.backbone else "none",
        "exemplars": strategy.exemplars,
        "extraPasses": strategy.extra_passes,
        "submitted": all(run.run_id in public for run in row.runs),
        "rescored": all(rescored_mark(run).exists() for run in row.runs),
        "settings": settings(strategy.config),
        "environment": sorted({line for run in row.runs for line in _environment(run)}),
        "runs": [[str(r.seed), r.run_id, r.final.get(board.headline), r.seconds.total] for r in row.runs],
        "command": row.command,
    }


def _keeps_to(run: Record, limits: Limits) -> bool:
    strategy, config = run.strategy, run.scenario.config
    return (
        (config.get("epochs"), strategy.extra_passes) == (1, 0)
        and config.get("batch_size") in range(limits.batch_size + 1)
        and strategy.exemplars in range(limits.exemplars + 1)
        and run.resources.parameters <= limits.parameters
    )


def _environment(run: Record) -> list[str]:
    backbone = (
        [f"backbone in {run.backbone.precision}, weights {run.backbone.weights[:12]}"] if run.backbone else []
    )
    versions = ", ".join(f"{name} {version}" for name, version in run.environment.versions.items())
    return [
        f"{hardware(run)}, {run.environment.system}",
        f"strategy in {run.strategy.precision}",
        versions,
        *backbone,
    ]
