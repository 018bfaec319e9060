"""What the site's scripts are told about boards and rows."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from clbench.base.formatting import task_titles, title
from clbench.board import glossary, published
from clbench.board.commands import command
from clbench.board.model import Board, Row, hardware, settings
from clbench.board.statistics import Estimate, quantile
from clbench.board.summary import board_titles
from clbench.board.verification import rescored_mark
from clbench.contract.specs import Limits
from clbench.discovery import registry
from clbench.records.resamples import DRAWS, key
from clbench.records.schema import Record
from clbench.records.store import Results

BESIDE = {
    "final_accuracy": ["average_accuracy", "anytime_accuracy", "forgetting"],
    "amca": ["mean_class_accuracy", "anytime_accuracy"],
    "micro_map": ["macro_map", "linear_map", "linear_accuracy", "reconstruction_forgetting"],
}
"""The metrics that the table shows beside the one that ranks it."""

Json = dict[str, Any]
RowWriter = Callable[[str, Any], None]


def site(boards: Sequence[Board], local: Results, public: Sequence[Results], write_row: RowWriter) -> Json:
    """A row's single runs go to `write_row`, since the page loads them only when they are needed."""
    plugins = registry.installed()
    limits = [spec.limits for spec in plugins.scenarios.values() if spec.limits]
    most = max([DRAWS, *(len(row.runs) for board in boards for row in board.rows)])
    return {
        "boards": [
            _board(board, limits, write_row) | {"title": heading}
            for board, heading in zip(boards, board_titles(boards), strict=True)
        ],
        "limits": [[rules.title, rules.description] for rules in limits],
        "scenarios": [
            {"name": spec.name, "summary": spec.summary, "reported": list(map(asdict, spec.reported))}
            for spec in plugins.scenarios.values()
            if not spec.from_file
        ],
        "strategies": [
            [spec.name, spec.summary, spec.paper if str(spec.paper).startswith("https://") else None]
            for spec in plugins.strategies.values()
        ],
        "glossary": glossary.WORDS,
        "quantiles": [None, *map(quantile, range(1, most))],
        "failures": [f.model_dump() | {"config": settings(f.config)} for f in local.failures()],
        "ignored": [
            [path.name, why] for results in (local, *public) for path, why in results.ignored.items()
        ],
    }


def _board(board: Board, limits: Sequence[Limits], write_row: RowWriter) -> Json:
    scenario, examples = board.scenario, board.rows[0].whole().first.metrics
    by_class = next((m.name for m in examples if m.label is not None), None)
    support = {m.label: m.support for m in examples if m.name == by_class and m.label is not None}
    rows = []
    for brief in board.rows:
        row = brief.whole()
        write_row(row.id, [_run(run) for run in row.runs])
        rows.append(_row(board, row) | {"within": [_keeps_to(row.first, rules) for rules in limits]})
    return {
        "id": board.id,
        "name": scenario.name,
        "plugin": scenario.plugin,
        "version": scenario.version,
        "settings": board.settings,
        "fingerprint": scenario.fingerprint[:12],
        "tasks": task_titles(scenario.tasks),
        "samples": sum(scenario.samples),
        "notes": scenario.notes,
        "metrics": {
            m.name: {
                "title": title(m.name),
                "fraction": m.fraction,
                "higher": m.higher_is_better,
                "meaning": glossary.METRICS.get(m.name),
            }
            for m in (*examples, *board.metrics.values())
        },
        "columns": [
            name for name in (board.headline, *BESIDE.get(board.headline, [])) if name in board.metrics
        ],
        "curve": board.curve,
        "byClass": by_class,
        "support": list(support.items()),
        "better": base64.b64encode(np.packbits(board.better, bitorder="little").tobytes()).decode(),
        "published": published.figures(board),
        "rows": rows,
    }


def _run(run: Record) -> Json:
    found = run.resamples
    return {
        "seed": str(run.seed),
        "values": {key(m.task, m.name, m.label): m.value for m in run.metrics},
        **(found.model_dump() if found else {"deviations": {}}),
    }


def _interval(estimate: Estimate | None) -> list[Any] | None:
    """The mean, the margin, and whether that covers only the seeds."""
    if estimate is None:
        return None
    margin = estimate.margin
    return [
        round(estimate.mean, 7),
        margin and round(margin, 7),
        margin is not None and estimate.sample_variance is None,
    ]


def _row(board: Board, row: Row) -> Json:
    run, tasks = row.first, range(len(board.scenario.tasks) + 1)
    strategy, costs = run.strategy, [run.resources for run in row.runs]
    flops = [
        cost.training_flops - (cost.features_flops or 0) for cost in costs if cost.training_flops is not None
    ]
    return {
        "id": row.id,
        "strategy": strategy.name,
        "name": row.name,
        "version": strategy.row_version,
        "variant": row.variant,
        "labels": row.labels,
        "selectedFrom": row.selected_from,
        "remark": row.remark,
        "role": strategy.role,
        "ranked": bool(row.rank),
        "standing": row.standing,
        "final": {name: _interval(row.final(name)) for name in run.final},
        "curve": [_interval(row.estimate((task, board.curve, None))) for task in tasks],
        "seconds": [[kind, *times] for kind, times in row.seconds.items()],
        "flops": fmean(flops) if flops else None,
        "bytes": fmean(cost.state_bytes for cost in costs),
        "parameters": run.resources.parameters,
        "trainable": run.resources.trainable_parameters,
        "epochs": run.resources.epochs,
        "backbone": run.features,
        "exemplars": strategy.exemplars,
        "extraPasses": strategy.extra_passes,
        "own": row.own,
        "submitted": row.submitted,
        "rescored": row.submitted and all(rescored_mark(run).exists() for run in row.runs),
        "settings": settings(strategy.config),
        "environment": sorted({line for run in row.runs for line in _environment(run)}),
        "runs": [[str(r.seed), r.run_id, r.final.get(board.headline), r.seconds.total] for r in row.runs],
        "command": command(row),
    }


def _keeps_to(run: Record, limits: Limits) -> bool:
    strategy, config = run.strategy, run.scenario.config
    return (
        (run.resources.epochs or config.get("epochs"), strategy.extra_passes) == (1, 0)
        and config.get("batch_size") in range(limits.batch_size + 1)
        and strategy.exemplars in range(limits.exemplars + 1)
        and run.resources.parameters <= limits.parameters
    )


def _environment(run: Record) -> list[str]:
    backbone = (
        [f"backbone in {run.backbone.precision}, weights {run.backbone.weights[:12] or 'random'}"]
        if run.backbone
        else []
    )
    versions = ", ".join(f"{name} {version}" for name, version in run.environment.versions.items())
    return [
        f"{hardware(run)}, {run.environment.system}",
        f"strategy in {run.strategy.precision}",
        versions,
        *backbone,
    ]
